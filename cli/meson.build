cli_libraries = []
cli_sources = files(
  'doctor/checks/built_ins.cpp',
  'doctor/checks/cpus.cpp',
  'doctor/checks/gpu.cpp',
  'doctor/checks/kernels.cpp',
  'doctor/checks/key.cpp',
  'doctor/checks/memory.cpp',
  'doctor/checks/needs.cpp',
  'doctor/checks/pci.cpp',
  'doctor/checks/rdma.cpp',
  'doctor/checks/roles.cpp',
  'doctor/checks/sockets.cpp',
  'doctor/child.cpp',
  'doctor/command.cpp',
  'doctor/facts/gpu_users.cpp',
  'doctor/facts/kernels.cpp',
  'doctor/facts/key.cpp',
  'doctor/facts/pci.cpp',
  'doctor/facts/probe.cpp',
  'doctor/facts/rdma.cpp',
  'doctor/facts/sockets.cpp',
  'doctor/facts/system.cpp',
  'doctor/facts/tree.cpp',
  'doctor/print.cpp',
)
foreach command : ['call', 'check', 'describe', 'load', 'serve', 'tensors', 'top']
  subdir(command)
endforeach
cli_sources += files('main.cpp')
