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
  explicit ControlPlane(LiveConfig& live)
      : live_{live},
        address_{live.config().metrics},
        metrics_socket_{address_ ? listen_for_scrapes(*address_) : FileDescriptor{}} {}

  /// `beside_loops` must run the groups' loops for as long as the function that it is given runs. The
  /// metrics' thread inherits the CPUs and the blocked signals of that function's.
  void run(DataPlane plane, const std::function<void(const std::function<void()>&)>& beside_loops) {
    Supervisor supervisor{live_, std::move(plane)};
    Duration served{};
    beside_loops([&] {
      std::optional<Endpoint> endpoint;
      if (address_)
        endpoint.emplace(*address_, std::move(metrics_socket_),
                         [&](bool with_workers) { return supervisor.read(with_workers); });
      served = supervisor.run();
    });
    supervisor.log_ledger();
    spdlog::info("margay_serving_seconds {:.6f}", seconds(served));
  }

 private:
  LiveConfig& live_;
  std::optional<IpEndpoint> address_;
  FileDescriptor metrics_socket_;
};

}  // namespace margay::nf
