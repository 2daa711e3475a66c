#include "edge/dpdk/flow_plan.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::nf {
namespace {

void require_isolation(const config::Network& network, const PortCapabilities& port) {
  if (!port.can_isolate) {
    throw UsageError{"{}: {} cannot isolate flows; set `isolate: off`, and give margay-nf a port of its own",
                     network.where, port.driver};
  }
  if (network.mac && *network.mac != port.mac) {
    throw UsageError{
        "{}: on an isolated port the kernel answers ARP with the port's own MAC address; remove `mac`, or "
        "set "
        "`isolate: off`",
        network.where};
  }
}

std::vector<IpAddress> destinations_of(const config::Network& network, const config::Service& service) {
  std::vector<IpAddress> destinations;
  destinations.reserve(network.addresses.size() + service.multicast.size());
  for (const IpNetwork& own : network.addresses) destinations.push_back(own.address);
  destinations.insert(destinations.end(), service.multicast.begin(), service.multicast.end());
  return destinations;
}

}  // namespace

FlowPlan plan_flows(const config::Config& config, const PortCapabilities& port) {
  const config::Network& network = config.network;
  FlowPlan plan;
  plan.isolated = network.isolate == config::Isolate::kOn ||
                  (network.isolate == config::Isolate::kAuto && port.is_mlx5());
  if (plan.isolated) require_isolation(network, port);

  const auto steer = [&](FlowRule rule) {
    // mlx5's own rule for UDP matches the IP protocol alone and hashes on ports, which only a datagram's
    // first fragment has.
    const bool rss_may_part_them = !rule.udp_port && port.is_mlx5() && rule.queues.size() > 1;
    if (!plan.isolated && rule.queues.size() == config.groups.size() && !rss_may_part_them)
      return;  // The port's own RSS does that.
    if (rule.queues.size() > 1 && !port.has_rss) {
      throw UsageError{"{}: {} has no RSS to send {}; give each service one group with `udp_ports`",
                       network.where, port.driver, describe(rule)};
    }
    plan.rules.push_back(std::move(rule));
  };
  std::vector<IpAddress> fragmented;
  for (const config::Service& service : config.services) {
    if (!service.udp_port) continue;
    for (const IpAddress& destination : destinations_of(network, service)) {
      steer({destination, service.udp_port, queues_of(config, service)});
      if (takes_fragments(config, service) && std::ranges::count(fragmented, destination) == 0)
        fragmented.push_back(destination);
    }
  }
  for (const IpAddress& destination : fragmented) steer({destination, std::nullopt, fragment_queues(config)});
  return plan;
}

std::string describe(const FlowRule& rule) {
  return fmt::format("{} to queue(s) {} (for {})",
                     rule.udp_port ? fmt::format("UDP port {}", *rule.udp_port) : "IP fragments",
                     listed(rule.queues), to_string(rule.destination));
}

}  // namespace margay::nf
