foreach name : ['endpoint', 'prometheus', 'top']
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
