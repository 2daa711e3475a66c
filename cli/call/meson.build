cli_sources += files('command.cpp', 'display.cpp')

# Shared with `load`.
cli_sources += files('../client/io.cpp', '../client/target.cpp', '../client/wire.cpp')
