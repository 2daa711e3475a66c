linux_edge_sources = files(
  'readiness.cpp',
  'send_plan.cpp',
  'socket_receiver.cpp',
  'socket_sender.cpp',
  'lost_fragments.cpp',
  'socket_set.cpp',
  'udp_socket.cpp',
)
