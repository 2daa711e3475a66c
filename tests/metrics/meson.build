test('metrics_unit',
  executable('metrics-test', 'output_queue_test.cpp', 'scrape_test.cpp',
    dependencies: [gtest, nf_core],
    override_options: together + ['optimization=0'],
  ),
  args: '--gtest_output=xml:' + test_results / 'metrics_unit.xml',
  suite: ['unit', 'threads'],
  timeout: 300,
)

foreach name : ['endpoint', 'log_reader', 'prometheus', 'top']
  test(
    'metrics_' + name,
    python,
    args: [pytest, '--junit-xml', test_results / f'metrics_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: programs,
    suite: name == 'prometheus' ? ['system', 'scripts'] : 'system',
    timeout: 600,
  )
endforeach
