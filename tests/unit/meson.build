window_sums_plug_in = shared_module('window_sums', '../gpu/plugins/window_sums.cpp', dependencies: kernel_header)
long_reply_plug_in = shared_module('long_reply', '../system/count.cpp', dependencies: kernel_header, override_options: cold)

unit_needs = [gtest, dependency('gmock', include_type: 'system')]
unit_tests = {
  'shared': [[shared], ['config_addresses', 'config_errors', 'config_scalars', 'config', 'control', 'idler']],
  'host': [[host_core], ['division_traps', 'placement', 'residency', 'safetensors', 'thread_plan']],
  'plan': [[plan_builder, highway], ['plan']],
  'loop': [[simulation, linux_group],
           ['edge', 'express', 'group', 'large_bodies', 'many_lanes', 'rdma_choices', 'ring_protocol', 'send_plan',
            'staging', 'stream', 'whereabouts']],
}
if dpdk.found()
  unit_tests += {'net': [[nf_dpdk], ['announcer', 'flow_plan', 'fragment_table', 'frame', 'numa', 'waiting_room']]}
  net_ring = cpp.find_library('rte_net_ring', required: get_option('tests'))
  if net_ring.found()
    # Apart, since it starts EAL.
    unit_tests += {'edge': [[dpdk_group, dpdk, net_ring, simulation], ['dpdk_edge']]}
  endif
endif

foreach name, parts : unit_tests
  sources = name == 'host' ? files('../../host_gpu/model_runner/division_traps.cpp') : []
  foreach topic : parts[1]
    sources += topic + '_test.cpp'
  endforeach
  program = executable(name + '-test', sources,
    cpp_args: [
      '-DMARGAY_SOURCE_DIR="@0@"'.format(meson.project_source_root()),
      '-DMARGAY_WINDOW_SUMS="@0@"'.format(window_sums_plug_in.full_path()),
      '-DMARGAY_LONG_REPLY="@0@"'.format(long_reply_plug_in.full_path()),
    ],
    dependencies: unit_needs + parts[0],
    link_depends: [window_sums_plug_in, long_reply_plug_in],
    # GoogleTest's templates take far longer to optimise than these tests take to run.
    override_options: together + ['optimization=0'],
  )
  test(name, program,
    args: '--gtest_output=xml:' + test_results / f'unit_@name@.xml',
    suite: name in ['loop', 'shared'] ? ['unit', 'threads'] : 'unit',
    timeout: 300,
  )
endforeach

foreach name : ['layers', 'rails', 'toolchains']
  test(name, python,
    args: [pytest, '--junit-xml', test_results / f'unit_@name@.xml', files(f'test_@name@.py')],
    env: test_env,
    suite: ['unit', 'scripts'],
    timeout: 120,
  )
endforeach

# test_rails.py builds its own copy. This one is for the linters.
executable('torn-slot', 'torn_slot.cpp', include_directories: shared_include, build_by_default: false)
