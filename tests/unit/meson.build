accumulate_plug_in = shared_module('accumulate', '../../kernels/examples/accumulate.cpp', dependencies: kernel_header)

unit_needs = [gtest, dependency('gmock', include_type: 'system')]
unit_tests = {
  'shared': [[shared], ['config_errors', 'config_scalars', 'config', 'control', 'idler']],
  'host': [[host_core], ['residency', 'safetensors', 'thread_plan']],
  'loop': [[simulation], ['group', 'many_lanes', 'rdma_choices', 'ring_protocol', 'staging']],
}
if dpdk.found()
  unit_tests += {'net': [[nf_net], ['flow_plan', 'fragment_table', 'frame', 'numa']]}
endif

foreach name, parts : unit_tests
  sources = []
  foreach topic : parts[1]
    sources += topic + '_test.cpp'
  endforeach
  program = executable(name + '-test', sources,
    cpp_args: [
      '-DMARGAY_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
      '-DMARGAY_ACCUMULATE="@0@"'.format(accumulate_plug_in.full_path()),
    ],
    dependencies: unit_needs + parts[0],
    # GoogleTest's templates take far longer to optimise than these tests take to run.
    override_options: together + ['optimization=0'],
  )
  test(name, program,
    args: '--gtest_output=xml:' + test_results / f'unit_@name@.xml',
    depends: accumulate_plug_in,
    suite: name in ['loop', 'shared'] ? ['unit', 'threads'] : 'unit',
    timeout: 300,
  )
endforeach
