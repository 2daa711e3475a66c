write_prefetch = cpp.get_supported_arguments('-mprfchw')  # Or x86 prefetches for reading only.

# Clients over TCP and RDMA.
nf_streams = static_library('nf_streams',
  'edge/rdma/rdma_acceptor.cpp',
  'edge/rdma/rdma_edge.cpp',
  'edge/rdma/rdma_stream.cpp',
  'edge/rdma/shared_queues.cpp',
  'edge/stream/connection.cpp',
  'edge/stream/connection_input.cpp',
  'edge/stream/connection_output.cpp',
  'edge/stream/connections.cpp',
  'edge/tcp/tcp_edge.cpp',
  'edge/tcp/tcp_listeners.cpp',
  'group/listeners.cpp',
  'group/streams.cpp',
  dependencies: shared,
  override_options: ['unity=on', 'unity_size=100'],
  build_by_default: false,
)

nf_peers = static_library('nf_peers',
  'peer/margay_datagram_peer.cpp',
  'peer/margay_dialect.cpp',
  'peer/memcached.cpp',
  'peer/peer.cpp',
  'peer/redis.cpp',
  'peer/stream_peer.cpp',
  'peer/udp_peer.cpp',
  dependencies: [shared, dependency('hiredis', include_type: 'system')],
  override_options: together + (get_option('optimization') == '3' ? ['optimization=2'] : []),
  build_by_default: false,
)

# What both stacks share.
nf_core = declare_dependency(
  include_directories: '.',
  compile_args: write_prefetch,
  dependencies: shared,
  link_with: static_library('nf_core',
    'edge/dpdk/checksum.cpp',
    'group/group_core.cpp',
    'group/remote_host.cpp',
    'host/host_connection.cpp',
    'host/host_keeper.cpp',
    'host/host_plan.cpp',
    'host/hosts.cpp',
    'host/kernel_facts.cpp',
    'host/link/channel.cpp',
    'host/link/express.cpp',
    'host/link/send_queue.cpp',
    'host/link/shm_transport.cpp',
    'host/link/trial_transfer.cpp',
    'host/link/verbs_link.cpp',
    'host/link/verbs_plan.cpp',
    'host/link/verbs_transport.cpp',
    'metrics/catalogue.cpp',
    'metrics/details.cpp',
    'metrics/exposition.cpp',
    'metrics/reading.cpp',
    'metrics/report.cpp',
    'reload/live_config.cpp',
    'reload/reload.cpp',
    'service/deadlines.cpp',
    'service/departures.cpp',
    'service/envelopes.cpp',
    'service/fairness.cpp',
    'service/gather.cpp',
    'service/gauges.cpp',
    'service/host_paces.cpp',
    'service/inquiries.cpp',
    'service/request_table.cpp',
    'service/service.cpp',
    'service/ticks.cpp',
    'service/wide.cpp',
    'service/worker_selector.cpp',
    'supervisor.cpp',
    cpp_args: write_prefetch,
    link_with: [nf_streams, nf_peers],
    dependencies: [shared, dependency('libmlx5', include_type: 'system')],
    override_options: together,
    build_by_default: false,
  ),
)

subdir('edge/linux')
linux_group = declare_dependency(
  dependencies: nf_core,
  link_with: static_library('linux_group', linux_edge_sources, 'group/linux_group.cpp',
    dependencies: nf_core,
    override_options: together,
  ),
)

stacks = [linux_group]
if dpdk.found()
  subdir('edge/dpdk')
  dpdk_group = declare_dependency(
    dependencies: nf_dpdk,
    link_with: static_library('dpdk_group', 'group/dpdk_group.cpp', dependencies: nf_dpdk),
  )
  stacks += dpdk_group
endif

margay_nf = executable('margay-nf', 'main.cpp', 'metrics/endpoint.cpp', 'serve_linux.cpp',
  dpdk.found() ? 'serve_dpdk.cpp' : 'serve_dpdk_absent.cpp',
  dependencies: [stacks, cli11, dependency('libmicrohttpd', version: '>= 0.9.71', include_type: 'system')],
  override_options: cold,
  install: true,
)
