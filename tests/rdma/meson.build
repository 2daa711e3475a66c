# One boot runs every case.
test(
  'guest',
  python,
  args: [pytest, '-rA', '--junit-xml', test_results / 'rdma_guest.xml', files('test_guest.py')],
  env: test_env,
  depends: programs,
  suite: 'rdma',
  is_parallel: false,
  timeout: 1200,
)
