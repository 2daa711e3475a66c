cli_sources += files(
  'bodies.cpp',
  'command.cpp',
  'connection_flows.cpp',
  'datagram_flows.cpp',
  'generator.cpp',
  'json.cpp',
  'plan.cpp',
  'plot.cpp',
  'text.cpp',
  'tracker.cpp',
)
