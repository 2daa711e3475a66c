socket_peer = executable('socket-peer', 'main.cpp',
  dependencies: [shared, cli11],
  link_with: static_library('socket_loops',
    'echo.cpp', 'load.cpp', 'loopback_load.cpp', 'tcp_echo.cpp', 'tcp_load.cpp',
    dependencies: shared,
    override_options: together,
  ),
  override_options: cold,
)
# At the kernel's level of optimisation, since it has the kernel's arithmetic.
face_peer = executable('face-peer', 'faces.cpp', dependencies: [shared, cli11, kernel_header],
  include_directories: '../../../kernels')
sleep_kernel = shared_module('sleep', 'sleep.cpp', dependencies: kernel_header, name_prefix: '', override_options: cold)
