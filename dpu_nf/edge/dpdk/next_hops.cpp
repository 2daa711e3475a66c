#include "edge/dpdk/next_hops.hpp"

#include <algorithm>

#include "config/packet_memory.hpp"

namespace margay::nf {
namespace {

/// The config's reader has refused a collector that needs a gateway and has none.
IpAddress hop_address(const config::Network& network, const IpAddress& collector) {
  return network.is_on_link(collector) ? collector : network.gateway_for(collector).value();
}

}  // namespace

NextHops::NextHops(const config::Config& config) : network_{config.network} {
  for (const config::Service& service : config.services) {
    if (!config::has_next_hop(service)) continue;
    if (const IpAddress hop = hop_address(network_, service.reply_to->address); !find(hop))
      addresses_.push_back(hop);
  }
  states_ = std::vector<State>(addresses_.size());
}

std::optional<std::size_t> NextHops::find(const IpAddress& neighbour) const {
  const auto found = std::ranges::find(addresses_, neighbour);
  if (found == addresses_.end()) return std::nullopt;
  return static_cast<std::size_t>(found - addresses_.begin());
}

std::size_t NextHops::towards(const IpAddress& collector) const {
  return find(hop_address(network_, collector)).value();
}

void NextHops::learn(std::size_t hop, const config::MacAddress& mac) {
  std::uint64_t word = 0;
  std::memcpy(&word, mac.data(), mac.size());
  states_[hop].mac.store(word, std::memory_order_relaxed);
  states_[hop].news.store(true, std::memory_order_relaxed);
}

}  // namespace margay::nf
