# A library of its own, so that ncurses's feature macros reach no other command.
cli_libraries += declare_dependency(
  link_with: static_library('top',
    'command.cpp',
    'details.cpp',
    'fetch.cpp',
    'json.cpp',
    'layout.cpp',
    'overview.cpp',
    'samples.cpp',
    'tables.cpp',
    'terminal.cpp',
    include_directories: '..',
    dependencies: [
      client_core,
      shared,
      dependency('libevent', include_type: 'system'),
      dependency('ncursesw', include_type: 'system'),
    ],
    override_options: cold,
  ),
)
