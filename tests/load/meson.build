foreach name : ['call', 'load_accounting', 'load_output', 'load_serving', 'targets']
  test(
    name,
    python,
    args: [pytest, '--junit-xml', test_results / f'@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: programs,
    suite: 'system',
    is_parallel: name != 'load_serving',  # It compares two programs' medians.
    timeout: 300,
  )
endforeach
