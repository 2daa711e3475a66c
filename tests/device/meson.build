# The GPU's branches of the kernels and the worker loop, on fibers. To test another kernel, list it here and call
# on_fibers.serve from a test. Its CUDA built-ins may need adding to fibers/cuda_shim/.
kernel_folder = meson.project_source_root() / 'kernels'
device_kernels = {
  'accumulate': [kernel_folder / 'examples/accumulate.cpp'],
  'busy_wait': [kernel_folder / 'busy_wait/busy_wait.cpp'],
  'dns': [kernel_folder / 'examples/dns.cpp'],
  'echo': [kernel_folder / 'echo/echo.cpp'],
  'face_verify': [kernel_folder / 'face_verify/face_verify.cpp'],
  'hello': [kernel_folder / 'hello/hello.cpp'],
  'histogram': [kernel_folder / 'examples/histogram.cpp'],
  'lenet': [kernel_folder / 'lenet/lenet.cpp', lenet_model],
  'matrix_mul': [kernel_folder / 'matrix_mul/matrix_mul.cpp'],
  'plan': [kernel_folder / 'plan/plan_kernel.cpp'],
  'probe': ['../gpu/plugins/probe.cpp'],
  'relay': [kernel_folder / 'examples/relay.cpp'],
  'scale': [kernel_folder / 'examples/scale.cpp'],
  'slips': ['../plugin/slips.cpp'],
  'window_sums': ['../gpu/plugins/window_sums.cpp'],
}

# The fibers are one thread, in which ThreadSanitizer has nothing to find.
if get_option('b_sanitize') == 'thread' or meson.is_cross_build()
  subdir_done()
endif
boost_context = dependency('boost', modules: ['context'], include_type: 'system', required: false)
if not boost_context.found()
  test('device', find_program('sh'), args: ['-c', 'echo device code on fibers needs Boost.Context; exit 77'])
  subdir_done()
endif

# A barrier is known by the calls that lead to it, which an optimiser would copy or merge.
keep_calls = ['-fno-omit-frame-pointer', '-fno-optimize-sibling-calls']
fibers = shared_library('fibers', 'fibers/grid.cpp', 'fibers/shared_memory.cpp',
  cpp_args: keep_calls,
  dependencies: [boost_context, dependency('fmt', include_type: 'system'), dependency('dl')],
  override_options: together + ['optimization=1'],  # In every build, since it runs between any two steps.
)

# A bad index ends the test, and so does a load that would be misaligned on a GPU.
device_flags = keep_calls + [
  '-O0', '-g1', '-fno-strict-aliasing', '-Wno-unknown-pragmas',
  '-DMARGAY_CHECKED', '-fsanitize=alignment', '-fno-sanitize-recover=all',
  '-include', meson.current_source_dir() / 'fibers/cuda_shim/cuda_runtime.h',
]
# GCC would call an initialiser for the `extern __shared__` array, which has none.
device_flags += cpp.get_supported_arguments('-fno-extern-tls-init')
device_options = {
  'dependencies': kernel_header,
  'gnu_symbol_visibility': 'hidden',
  'include_directories': include_directories('fibers/cuda_shim'),
  'link_args': '-fsanitize=alignment',
  'link_with': fibers,
  'name_prefix': '',
}
device_needs = []
foreach name, sources : device_kernels
  device_needs += shared_module(name, sources, cpp_args: device_flags, kwargs: device_options)
endforeach

fiber_host = declare_dependency(
  dependencies: host_core,
  link_args: '-fsanitize=alignment',  # Clang links the sanitizer's library into the program, not the kernel.
  link_with: [fibers, static_library('fiber_host', 'fiber_host.cpp', 'ring_client.cpp',
                                     dependencies: host_core, override_options: cold)],
)
unoptimised = together + ['optimization=0']
device_needs += executable('on-fibers', 'on_fibers.cpp', dependencies: fiber_host, override_options: unoptimised)
run_command(link_model_runner, meson.current_build_dir(), check: true)

device_test = executable('device-test', 'grid_test.cpp', 'worker_loop_test.cpp',
  cpp_args: keep_calls + ['-O0', '-DMARGAY_ECHO="@0@"'.format(meson.current_build_dir() / 'echo.so')],
  dependencies: [unit_needs, fiber_host],
  override_options: unoptimised,
)
test('device_loop', device_test,
  args: '--gtest_output=xml:' + test_results / 'device_loop.xml',
  depends: device_needs,
  suite: ['device', 'unit'],
  timeout: 300,
)

# No other sanitizer goes with the flag that makes this `echo` tell of its accesses.
if get_option('b_sanitize') == 'none'
  counted_echo = shared_module('counted_echo', 'fibers/crossing_hooks.cpp',
    link_whole: static_library('counted_echo_code', device_kernels['echo'],
      cpp_args: device_flags + '-fsanitize=thread',
      dependencies: kernel_header,
      gnu_symbol_visibility: 'hidden',
      include_directories: include_directories('fibers/cuda_shim'),
      pic: true,
    ),
    cpp_args: keep_calls,
    gnu_symbol_visibility: 'hidden',
    link_args: ['-fsanitize=alignment', '-Wl,-Bsymbolic'],
    link_with: fibers,
    name_prefix: '',
  )
  test('crossings',
    executable('crossings-test', 'crossings_test.cpp',
      cpp_args: '-DMARGAY_COUNTED_ECHO="@0@"'.format(counted_echo.full_path()),
      dependencies: [unit_needs, fiber_host],
      override_options: unoptimised,
    ),
    args: '--gtest_output=xml:' + test_results / 'crossings.xml',
    depends: counted_echo,
    suite: ['device', 'unit'],
    timeout: 300,
  )
endif

device_env = test_env
device_env.append('PYTHONPATH', meson.project_source_root() / 'tests/gpu', meson.project_source_root() / 'tests/plugin')
foreach name, suite : {'header': 'unit', 'kernels': 'unit', 'planted': 'scripts'}
  test('device_' + name, python,
    args: [pytest, '--junit-xml', test_results / f'device_@name@.xml', files(f'test_@name@.py')],
    env: device_env,
    depends: [device_needs, device_test],
    suite: ['device', suite],
    timeout: 300,
  )
endforeach
