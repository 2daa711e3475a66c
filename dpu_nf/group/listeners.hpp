#pragma once

#include "edge/rdma/rdma_acceptor.hpp"
#include "edge/tcp/tcp_listeners.hpp"

namespace margay::nf {

/// Where clients connect, for all groups. It must outlive them.
struct Listeners {
  Listeners() = default;
  /// It may start a thread, which inherits the caller's blocked signals.
  explicit Listeners(const config::Config& config);

  std::deque<Door> doors;                     ///< By service.
  std::vector<std::vector<TcpListener>> tcp;  ///< By queue. Each group takes its own.
  std::optional<RdmaAcceptor> rdma;
};

}  // namespace margay::nf
