cli_sources += files('command.cpp', 'display.cpp')

# Shared with `load` and `top`.
cli_sources += files('../client/io.cpp', '../client/target.cpp')
