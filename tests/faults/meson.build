test('faults_unit',
  executable('faults-test', 'cm_events_test.cpp', 'host_workers_test.cpp', 'listener_test.cpp',
    'log_limit_test.cpp', 'probation_test.cpp',
    dependencies: [gtest, nf_core, host_core],
    override_options: together + ['optimization=0'],
  ),
  args: '--gtest_output=xml:' + test_results / 'faults_unit.xml',
  suite: 'unit',
)

bad_start = shared_module('bad_start', 'bad_start.cpp', kwargs: plug_in_options)

foreach name : ['cycles', 'diagnosis', 'drains', 'failover', 'fairness', 'isolation', 'readiness', 'reload',
                'reload_config', 'several_dpus', 'slow_grant', 'start', 'strangers']
  test(
    'faults_' + name,
    python,
    args: [pytest, '--junit-xml', test_results / f'faults_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: [programs, gpu_needs, bad_start],
    # A sanitizer keeps freed memory, which the cycles would take for a leak. A slow grant keeps a CPU busy.
    suite: name in ['cycles', 'fairness', 'reload', 'slow_grant'] ? ['system', 'scripts'] : 'system',
    is_parallel: name != 'failover',
    timeout: 600,
  )
endforeach
