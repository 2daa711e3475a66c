nvcc = find_program('nvcc', '/usr/local/cuda/bin/nvcc', required: get_option('cuda'))
if nvcc.found()
  release = run_command(nvcc, '--version', check: true).stdout().split('release ')[1].split(',')[0]
  if release.version_compare('< 12.5')
    too_old = f'the cuda backend needs CUDA 12.5 or later, and nvcc is @release@'
    warning(too_old)
    nvcc = find_program('nvcc', required: get_option('cuda').require(false, error_message: too_old))
  endif
endif

kernel_header = declare_dependency(include_directories: [include_directories('include'), shared_include])
kernel_sources = files(
  'busy_wait/busy_wait.cpp',
  'echo/echo.cpp',
  'face_verify/face_verify.cpp',
  'hello/hello.cpp',
  'lenet/lenet.cpp',
  'matrix_mul/matrix_mul.cpp',
  'plan/plan_kernel.cpp',
)

# How a kernel is compiled for both backends; margay.pc hands the same flags to plug-ins.
# nvcc only warns when device code calls a host function, and then emits an empty kernel.
nvcc_flags = ['-x', 'cu', '-O3', '-Werror', 'all-warnings', '-Xcompiler', '-fPIC']
subdir('gpu_targets')
nvcc_flags += gpu_target_flags

if nvcc.found()
  compile_with_nvcc = generator(nvcc,
    output: '@BASENAME@.o',
    depfile: '@BASENAME@.d',
    arguments: nvcc_flags + [
      '-std=c++20',
      '-I' + meson.current_source_dir() / 'include',
      '-I' + meson.project_source_root() / 'shared',
      '@EXTRA_ARGS@', '-MD', '-MF', '@DEPFILE@', '-c', '@INPUT@', '-o', '@OUTPUT@',
    ],
  )
  kernel_sources = compile_with_nvcc.process(kernel_sources, extra_args: '-DMARGAY_BUILT_IN')

  # The static runtime finds the driver at run time, so one build serves machines with and without a GPU.
  nvcc_plan = run_command(nvcc, '--dryrun', '-x', 'cu', '-c', '/dev/null', check: true).stderr()
  cuda_root = nvcc_plan.split('#$ TOP=')[1].split('\n')[0]
  cuda_runtime = declare_dependency(
    compile_args: ['-isystem', cuda_root / 'include'],
    dependencies: [cpp.find_library('cudart_static', dirs: [cuda_root / 'lib64', cuda_root / 'lib']),
                   dependency('dl'), dependency('threads')],
  )
else
  cuda_runtime = declare_dependency()
endif

# The shipped model is part of the program, so that `kernel: lenet` needs no file.
lenet_model = custom_target('lenet_model',
  input: ['lenet/model.S', 'lenet/fashion-mnist.safetensors'],
  output: 'lenet_model.o',
  command: [cpp.cmd_array(), '-DMODEL_FILE="@INPUT1@"', '-c', '@INPUT0@', '-o', '@OUTPUT@'],
)

highway = dependency('libhwy', include_type: 'system')
# Apart from the kernels, since the plan compiler runs them too, and needs no CUDA.
plan_steps = declare_dependency(
  include_directories: '.',
  dependencies: kernel_header,
  link_with: static_library('plan_steps', 'plan/steps_cpu.cpp',
    override_options: ['unity=off'] + (get_option('optimization') == '3' ? ['optimization=2'] : []),
    dependencies: [kernel_header, highway],
  ),
)

built_in_kernels = static_library('kernels',
  kernel_sources, lenet_model, 'lenet/lenet_cpu.cpp', 'matrix_mul/matrix_mul_cpu.cpp',
  cpp_args: '-DMARGAY_BUILT_IN',
  override_options: ['unity=off'],  # Highway includes a source once for each instruction set.
  dependencies: [kernel_header, cuda_runtime, highway, plan_steps],
)

install_data('lenet/fashion-mnist.safetensors', install_dir: shared_data / 'models')
install_subdir('examples', install_dir: shared_data, exclude_directories: ['__pycache__', 'plugins'])
install_subdir('include/margay', install_dir: get_option('includedir'))
install_headers('../shared/ring/format.hpp', '../shared/ring/rails.hpp', subdir: 'margay/detail/ring')
import('pkgconfig').generate(
  name: 'margay',
  description: 'The header for margay kernels',
  extra_cflags: '-std=c++20',
  unescaped_variables: {'nvcc_flags': ' '.join(nvcc_flags + '-shared')},
  install_dir: get_option('datadir') / 'pkgconfig',
)
