count_plug_in = shared_module('count', 'count.cpp', dependencies: kernel_header, override_options: cold)
dns_plug_in = shared_module('dns', '../../kernels/examples/dns.cpp',
  name_prefix: '', dependencies: kernel_header, override_options: cold)
# These are loaded into programs that were built with no sanitizer too.
driver_stand_ins = []
foreach name : ['flow_recorder', 'mlx5_stand_in']
  driver_stand_ins += shared_module(name, name + '.cpp',
    dependencies: [dpdk.partial_dependency(compile_args: true, includes: true), dependency('dl')],
    override_options: cold + ['b_sanitize=none'],
  )
endforeach

# Sanitizer runs leave out `scripts`, and when time is short they take only `inputs`.
also_in = {'accept': ['scripts'], 'hardware_check': ['scripts'], 'python_client': ['scripts'], 'tutorials': ['scripts']}
foreach name : ['descriptions', 'frames', 'framings', 'ipv6_frames', 'peers', 'tcp', 'tcp_limits']
  also_in += {name: ['inputs']}
endforeach

foreach name : [
  'accept', 'addresses', 'beside_linux', 'command_line', 'fragments', 'frames', 'framings', 'groups', 'lifecycle',
  'linux', 'lynx', 'multicast', 'port', 'sockperf', 'telemetry',
  'ipv6_frames', 'memberships', 'next_hop', 'tcp', 'tcp_limits', 'python_client', 'stock_tcp_clients',
  'descriptions', 'peers', 'streams', 'tutorials', 'hardware_check',
]
  test(
    name,
    python,
    args: [pytest, '--junit-xml', test_results / f'system_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: [programs, window_sums_plug_in, count_plug_in, dns_plug_in, driver_stand_ins, gpu_needs],
    suite: ['system'] + also_in.get(name, []),
    is_parallel: name == 'telemetry',
    timeout: 600,
  )
endforeach
