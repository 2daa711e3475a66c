#pragma once

#include <spdlog/spdlog.h>

#include "base/program.hpp"
#include "metrics/endpoint.hpp"
#include "supervisor.hpp"

namespace margay::nf {

/// What runs beside the groups' loops on either stack: the supervisor and the metrics.
class ControlPlane {
 public:
  /// Make it first, so that a `metrics` port in use is found while there is nothing to undo.
  explicit ControlPlane(const config::Config& config)
      : config_{config},
        metrics_socket_{config.metrics ? listen_for_scrapes(*config.metrics) : FileDescriptor{}} {}

  /// `beside_loops` must run the groups' loops for as long as the function that it is given runs. The
  /// metrics' thread inherits the CPUs and the blocked signals of that function's.
  void run(std::vector<GroupCore*> groups, Supervisor::ReadPort read_port,
           const std::function<void(const std::function<void()>&)>& beside_loops) {
    Supervisor supervisor{config_, std::move(groups), std::move(read_port)};
    Duration served{};
    beside_loops([&] {
      std::optional<Endpoint> endpoint;
      if (metrics_socket_)
        endpoint.emplace(config_, std::move(metrics_socket_), [&] { return supervisor.read(); });
      served = supervisor.run(wait_for_stop_signal);
    });
    supervisor.log_ledger();
    spdlog::info("margay_serving_seconds {:.6f}", seconds(served));
  }

 private:
  const config::Config& config_;
  FileDescriptor metrics_socket_;
};

}  // namespace margay::nf
