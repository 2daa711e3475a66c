#pragma once

#include <list>

#include "control/dpu_connection.hpp"

namespace margay::host {

/// One host: its workers, and the control socket over which DPUs borrow them.
class Server {
 public:
  /// `config` must outlive the server.
  Server(const config::Config& config, std::size_t host_index);

  /// Accepts a connection if one comes soon. Throws if the workers can no longer run.
  void tend();
  /// Stops listening and tells each DPU to send no more.
  void begin_drain();
  /// True once every DPU has left, or has been given up on.
  [[nodiscard]] bool drained() const;
  /// Cuts off the DPUs that are left and ends the workers. Throws if one has faulted or is stuck.
  void stop();

 private:
  void look_at_workers();
  void take_in(FileDescriptor socket);
  void limit_strangers();

  const config::Host& host_;
  std::string key_;
  Time next_look_;
  ConnectionLog log_;
  std::atomic<Phase> phase_ = Phase::kServing;
  Workers workers_;
  std::list<DpuConnection> connections_;
  std::optional<control::Listener> listener_;
};

}  // namespace margay::host
