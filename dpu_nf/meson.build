# Everything but edge/dpdk/ builds without DPDK, so tests run the shipped loop on machines that lack it.
nf_core = declare_dependency(
  include_directories: '.',
  dependencies: shared,
  link_with: static_library('nf_core',
    'host/host_connection.cpp',
    'host/host_keeper.cpp',
    'supervisor.cpp',
    'edge/dpdk/body_copy.cpp',
    'edge/dpdk/checksum.cpp',
    'service/dispatcher.cpp',
    'service/front_desk.cpp',
    'group/group_core.cpp',
    'host/remote_host.cpp',
    'host/link/channel.cpp',
    'host/link/send_queue.cpp',
    'host/link/shm_transport.cpp',
    'host/link/verbs_link.cpp',
    'host/link/verbs_plan.cpp',
    'host/link/verbs_transport.cpp',
    'metrics/catalogue.cpp',
    'metrics/exposition.cpp',
    'metrics/reading.cpp',
    'metrics/report.cpp',
    cpp_args: cpp.get_supported_arguments('-mprfchw'),  # Or x86 prefetches for reading only.
    dependencies: [shared, dependency('libmlx5', include_type: 'system')],
    build_by_default: false,
  ),
)

if dpdk.found()
  subdir('edge/dpdk')
  margay_nf = executable('margay-nf', 'main.cpp', 'metrics/endpoint.cpp', 'serve.cpp',
    dependencies: [nf_net, cli11, dependency('libmicrohttpd', version: '>= 0.9.71', include_type: 'system')],
    override_options: cold,
    install: true,
  )
endif
