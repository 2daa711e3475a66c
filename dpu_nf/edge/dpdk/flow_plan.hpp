#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/steering.hpp"

/// Which flow rules a config needs on a port. Nothing here touches DPDK.
namespace margay::nf {

struct PortCapabilities {
  std::string driver;
  config::MacAddress mac{};
  bool can_isolate = false;
  bool has_rss = false;  ///< For each family that is served.

  /// The driver is named after its bus: mlx5_pci, or mlx5_auxiliary for a scalable function.
  [[nodiscard]] bool is_mlx5() const { return driver.find("mlx5") != std::string::npos; }
};

/// Sends some of the UDP for one of our addresses, or for a multicast group, to `queues`.
struct FlowRule {
  IpAddress destination;
  std::optional<std::uint16_t> udp_port;  ///< None matches the fragments, which hash on addresses only.
  config::Queues queues;

  bool operator==(const FlowRule&) const = default;
};

struct FlowPlan {
  bool isolated = false;  ///< What no rule matches stays with the kernel, instead of going to every queue.
  std::vector<FlowRule> rules;
};

/// Throws a UsageError if the port cannot do what the config asks.
FlowPlan plan_flows(const config::Config& config, const PortCapabilities& port);

/// Such as "UDP port 7000 to queue(s) 0, 1 (for 198.18.0.2)".
std::string describe(const FlowRule& rule);

}  // namespace margay::nf
