test(
  'bench',
  python,
  args: [pytest, '--junit-xml', test_results / 'bench.xml', meson.current_source_dir()],
  env: test_env,
  depends: [programs, socket_peer, face_peer, sleep_kernel],
  suite: ['system', 'scripts'],
  timeout: 600,
)
