#pragma once

#include "base/local_addresses.hpp"
#include "config/config.hpp"

namespace margay::config {

/// Where this machine serves TCP and RDMA. Beside a DPDK port, that is `linux_address` and those of the
/// port's addresses that Linux holds too, so there may be none.
inline std::vector<LocalAddress> connection_addresses(const Network& network) {
  const std::vector<LocalAddress> machine = local_addresses();
  std::vector<LocalAddress> served;
  const auto serve = [&](const IpAddress& address, bool only_if_held) {
    const auto covers_it = [&](const LocalAddress& earlier) {
      const IpAddress& other = earlier.network.address;
      return other == address || (other.is_wildcard() && other.same_family(address));
    };
    if (std::ranges::any_of(served, covers_it)) return;
    const auto held = std::ranges::find_if(
        machine, [&](const LocalAddress& local) { return local.network.address == address; });
    if (held != machine.end()) {
      served.push_back(*held);
    } else if (!only_if_held) {
      served.push_back({{address, address.bits()}, 0});
    }
  };
  for (const IpAddress& address : network.linux_addresses) serve(address, false);
  for (const IpNetwork& own : network.addresses) serve(own.address, network.stack == Stack::kDpdk);
  return served;
}

}  // namespace margay::config
