witness = shared_module('witness', 'witness.cpp', dependencies: kernel_header, override_options: cold)

simulation_test = executable('simulation-test',
  'auditor.cpp', 'deadline_test.cpp', 'faults_test.cpp', 'faulty_host.cpp', 'overload_test.cpp', 'pause_test.cpp',
  'slow_host_test.cpp',
  cpp_args: '-DMARGAY_WITNESS="@0@"'.format(witness.full_path()),
  dependencies: [gtest, simulation],
  override_options: cold,
)

# A sanitizer makes each step many times dearer, and finds nothing new in a longer run.
sanitized = get_option('b_sanitize') != 'none'
test('simulation', simulation_test,
  args: ['--gtest_output=xml:' + test_results / 'simulation.xml', sanitized ? '--gtest_filter=Faults*:Burst*:Pauses*:Fairness*:Deadline.*:Timing*:SlowHost.OneThat*' : []],
  env: sanitized ? ['MARGAY_SEEDS=150'] : [],
  depends: witness,
  suite: 'unit',
  timeout: 300,
)
