foreach name : ['c_client', 'call', 'connections', 'deadlines', 'load_accounting', 'load_output', 'load_plots',
                'load_serving', 'targets']
  test(
    name,
    python,
    args: [pytest, '--junit-xml', test_results / f'@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: programs,
    # Python cannot load a library that was built with a sanitizer.
    suite: name in ['c_client', 'deadlines'] ? ['system', 'scripts'] : 'system',
    is_parallel: name != 'load_serving',  # It compares two programs' medians.
    timeout: 300,
  )
endforeach
