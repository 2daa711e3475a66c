cli_sources += files('npy.cpp', 'npz.cpp', 'samples.cpp', 'text.cpp')
cli_libraries += dependency('libzip', include_type: 'system')
