cli_sources += files('command.cpp')
