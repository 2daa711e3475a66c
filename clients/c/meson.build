client_libraries = []
foreach name : ['fmt', 'libibverbs', 'librdmacm']
  client_libraries += dependency(name, include_type: 'system')
endforeach

# It leaves a few functions of shared/ for whoever links it to supply.
client_core = declare_dependency(
  include_directories: ['.', shared_include],
  dependencies: client_libraries,
  link_with: static_library('client-core',
    'core/channel.cpp',
    'core/client.cpp',
    'core/destination.cpp',
    'core/poller.cpp',
    'core/queue_pair.cpp',
    'core/rdma.cpp',
    'core/tcp.cpp',
    'core/udp.cpp',
    'core/wire.cpp',
    include_directories: shared_include,
    dependencies: client_libraries,
    override_options: cold,
  ),
)

# It takes those as sources, since the whole of shared/ would bring YAML, logging and systemd into its users.
client_library = shared_library('margay-client',
  'api.cpp',
  '../../shared/base/ip.cpp',
  '../../shared/base/local_addresses.cpp',
  '../../shared/base/text.cpp',
  '../../shared/config/scalars.cpp',
  include_directories: 'include',
  dependencies: client_core,
  link_args: '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  link_depends: 'exports.map',
  version: '1.0.0',
  override_options: cold,
  install: true,
)

install_headers('include/margay/client.h', subdir: 'margay')
install_data('examples/pipeline.c', install_dir: shared_data / 'client-examples')
# By its flags, since naming the target would make users install the headers of the libraries that it links.
import('pkgconfig').generate(
  name: 'margay-client',
  description: 'Calls margay services over UDP, TCP or RDMA',
  libraries: ['-L${libdir}', '-lmargay-client'],
)
