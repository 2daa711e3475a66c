#include "config/steering.hpp"

#include <algorithm>
#include <optional>

namespace margay::config {

Queues queues_of(const Config& config, const Service& service) {
  Queues listing;
  Queues listing_none;
  for (const Group& group : config.groups) {
    const auto queue = static_cast<std::uint16_t>(group.queue);
    if (!service.udp_port) {
      const auto is_its_own = [&](const Rings& rings) { return &config.services[rings.service] == &service; };
      if (std::ranges::any_of(group.rings, is_its_own)) listing.push_back(queue);
      continue;
    }
    if (group.udp_ports.empty()) listing_none.push_back(queue);
    if (std::ranges::count(group.udp_ports, *service.udp_port) > 0) listing.push_back(queue);
  }
  Queues queues = listing.empty() ? listing_none : listing;
  std::ranges::sort(queues);
  return queues;
}

Queues fragment_queues(const Config& config) {
  std::optional<Queues> common;
  for (const Service& service : config.services) {
    if (!takes_fragments(config, service)) continue;
    const Queues own = queues_of(config, service);
    if (!common) common = own;
    std::erase_if(*common, [&](std::uint16_t queue) { return !std::ranges::binary_search(own, queue); });
  }
  return common.value_or(Queues{});
}

}  // namespace margay::config
