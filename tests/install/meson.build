foreach name : ['installed', 'packaging', 'manual']
  test(
    name,
    python,
    args: [pytest, '--junit-xml', test_results / f'install_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: [programs, man_pages],
    suite: ['system', 'scripts'],
    timeout: 600,
  )
endforeach
