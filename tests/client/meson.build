test(
  'client',
  python,
  args: [pytest, '--junit-xml', test_results / 'client.xml', meson.current_source_dir()],
  env: test_env,
  suite: 'unit',
  timeout: 120,
)
