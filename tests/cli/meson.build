foreach name : ['check', 'command_line', 'dpu_checks', 'gpu_checks', 'kernels', 'linux_checks', 'rdma_checks', 'schema']
  test(
    'cli_' + name,
    python,
    args: [pytest, '--junit-xml', test_results / f'cli_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    depends: [margay_cli, margay_host],
    suite: name == 'schema' ? ['unit', 'scripts'] : 'unit',
    timeout: 300,
  )
endforeach
