count_plug_in = shared_module('count', 'count.cpp', dependencies: kernel_header, override_options: cold)

foreach name : [
  'accept', 'command_line', 'fragments', 'frames', 'framings', 'groups', 'lifecycle', 'lynx', 'port', 'sockperf',
  'telemetry',
]
  test(
    name,
    python,
    args: [pytest, '--junit-xml', test_results / f'system_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: [programs, count_plug_in],
    suite: name == 'accept' ? ['system', 'scripts'] : 'system',
    is_parallel: name == 'telemetry',
    timeout: 600,
  )
endforeach
