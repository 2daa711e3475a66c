cli_sources += files(
  'bodies.cpp',
  'command.cpp',
  'flows.cpp',
  'generator.cpp',
  'json.cpp',
  'plan.cpp',
  'plot.cpp',
  'text.cpp',
  'tracker.cpp',
)
