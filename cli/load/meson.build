cli_sources += files(
  'bodies.cpp',
  'charts.cpp',
  'command.cpp',
  'connection_flows.cpp',
  'datagram_flows.cpp',
  'generator.cpp',
  'json.cpp',
  'plan.cpp',
  'plot.cpp',
  'sweep.cpp',
  'text.cpp',
  'tracker.cpp',
)
