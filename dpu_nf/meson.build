# Everything but net/ builds without DPDK, so tests run the shipped loop on machines that lack it.
nf_core = declare_dependency(
  include_directories: '.',
  dependencies: shared,
  link_with: static_library('nf_core',
    'control/host_connection.cpp',
    'control/host_keeper.cpp',
    'control/supervisor.cpp',
    'group/body_copy.cpp',
    'group/checksum.cpp',
    'group/dispatcher.cpp',
    'group/front_desk.cpp',
    'group/group_core.cpp',
    'group/host_lane.cpp',
    'link/channel.cpp',
    'link/send_queue.cpp',
    'link/shm_transport.cpp',
    'link/verbs_link.cpp',
    'link/verbs_plan.cpp',
    'link/verbs_transport.cpp',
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
  subdir('net')
  margay_nf = executable('margay-nf', 'main.cpp', 'metrics/endpoint.cpp', 'serve.cpp',
    dependencies: [nf_net, cli11, dependency('libmicrohttpd', version: '>= 0.9.71', include_type: 'system')],
    override_options: cold,
    install: true,
  )
endif
