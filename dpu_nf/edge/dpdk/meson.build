# DPDK's -march=corei7 would also tune for that CPU, and split each wide load and store in two.
tuning = host_machine.cpu_family() == 'x86_64' ? ['-mtune=generic'] : []

nf_dpdk = declare_dependency(
  dependencies: nf_core,
  link_with: static_library('nf_dpdk',
    'answer.cpp',
    'claim.cpp',
    'discovery/memberships.cpp',
    'dpdk_edge.cpp',
    'dpdk_port.cpp',
    'eal.cpp',
    'flow_plan.cpp',
    'flow_rules.cpp',
    'fragment_table.cpp',
    'fragmenter.cpp',
    'frame.cpp',
    'frame_sender.cpp',
    'kernel_interface.cpp',
    'link_watch.cpp',
    'linux_discovery.cpp',
    'linux_neighbours.cpp',
    'multicast.cpp',
    'multicast_filter.cpp',
    'next_hops.cpp',
    'numa.cpp',
    'reassembler.cpp',
    # DPDK 22.11 calls rte_ipv4_fragment_copy_nonseg_packet experimental. It is stable in 24.11.
    cpp_args: ['-fno-strict-aliasing', '-DALLOW_EXPERIMENTAL_API', tuning],
    dependencies: [nf_core, dpdk],
  ),
)
