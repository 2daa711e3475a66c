cli_sources += files('command.cpp', 'eal_line.cpp', 'kernels.cpp')
