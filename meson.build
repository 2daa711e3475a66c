project('margay', 'cpp',
  version: '0.2.0',
  license: 'Apache-2.0',
  meson_version: '>= 1.0',
  default_options: ['cpp_std=c++20', 'buildtype=release', 'warning_level=3', 'b_ndebug=if-release'],
)

cpp = meson.get_compiler('cpp')
add_project_arguments('-Wshadow', '-Wconversion', '-DMARGAY_VERSION="@0@"'.format(meson.project_version()),
                      language: 'cpp')

# In fmt 8, which Ubuntu 22.04 has, format.h does not compile once a string has been formatted with core.h alone.
if dependency('fmt').version().version_compare('< 9')
  add_project_arguments('--include=fmt/format.h', language: 'cpp')
endif

# As system headers, since these raise warnings that are not ours to mend.
cli11 = dependency('CLI11', include_type: 'system')
dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system', required: get_option('dpu'))
build_host = get_option('host').allowed()

# For code off the request path, which -O3 only makes slow to build. So does reading the same heavy headers
# for each source.
together = get_option('unity') == 'on' ? [] : ['unity=on', 'unity_size=10']
cold = together + (get_option('optimization') in ['2', '3'] ? ['optimization=1'] : [])

shared_data = get_option('datadir') / 'margay'

subdir('shared')
subdir('dpu_nf')
subdir('clients/c')
subdir('cli')
subdir('tools')
if build_host
  subdir('kernels')
  subdir('host_gpu')
  subdir('tools/bench')
endif
subdir('config')
subdir('man')
subdir('tests')

# Laid out as in the checkout, so that the pages' links hold.
manual = get_option('datadir') / 'doc/margay'
install_data('README.md', 'CONTRIBUTING.md', install_dir: manual)
install_subdir('docs', install_dir: manual)
install_symlink('config', pointing_to: '../../margay/config', install_dir: manual)

summary({
  'dpdk stack': dpdk.found(),
  'margay-host': build_host,
  'cuda backend': build_host and nvcc.found(),
  'models': build_host and build_models,
  'tests': gtest.found(),
}, bool_yn: true)
