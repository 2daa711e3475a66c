cli_sources += files('command.cpp', 'display.cpp', 'outputs.cpp')

# Shared with `load` and `top`.
cli_sources += files('../client/describe.cpp', '../client/extras.cpp', '../client/io.cpp', '../client/target.cpp')
