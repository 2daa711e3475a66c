test('gpu_bench_harness',
  executable('harness-test', 'harness_test.cpp', dependencies: [gtest, ring_bench_core], override_options: cold),
  args: '--gtest_output=xml:' + test_results / 'gpu_bench_harness.xml',
  suite: 'unit',
  timeout: 120,
)

# ring-bench holds a plug-in of this name to what echo answers.
faulty_echo = shared_module('echo', 'faulty_echo.cpp', dependencies: kernel_header, name_prefix: '',
                            override_options: cold)

test('gpu_bench', python,
  args: [pytest, '--junit-xml', test_results / 'gpu_bench.xml', files('test_gpu_bench.py')],
  env: test_env,
  depends: [ring_bench, faulty_echo, programs],
  suite: ['unit', 'scripts'],
  timeout: 120,
)
