test('serve', python,
  args: [pytest, '--junit-xml', test_results / 'serve.xml', meson.current_source_dir()],
  env: test_env,
  depends: gpu_needs,
  suite: 'system',
  timeout: 300,
)
