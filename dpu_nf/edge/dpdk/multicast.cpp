#include "edge/dpdk/multicast.hpp"

#include <algorithm>

namespace margay::nf {

std::vector<IpAddress> groups_to_hear(const config::Config& config) {
  std::vector<IpAddress> groups;
  const auto add = [&](const IpAddress& group) {
    if (std::ranges::find(groups, group) == groups.end()) groups.push_back(group);
  };
  for (const IpNetwork& own : config.network.addresses) {
    if (own.address.is_v4()) continue;
    add(kAllNodes);
    add(solicited_node_group(own.address));
  }
  for (const config::Service& service : config.services) {
    for (const IpAddress& group : service.multicast) {
      if (group.is_v4()) add(kAllHosts);
      add(group);
    }
  }
  return groups;
}

}  // namespace margay::nf
