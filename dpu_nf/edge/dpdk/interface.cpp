#include "edge/dpdk/interface.hpp"

#include "edge/dpdk/multicast.hpp"

namespace margay::nf {
namespace {

/// MLD and link-local neighbours need one. The usual one, made of the MAC address alone, would be Linux's
/// too where the two share an interface. This one ends as the first IPv6 address does, so it needs no
/// solicited-node group of its own.
std::optional<IpAddress> choose_link_local(const Identity& self) {
  std::optional<IpAddress> first;
  for (const IpNetwork& own : self.network.addresses) {
    if (own.address.is_link_local()) return own.address;
    if (!first && !own.address.is_v4()) first = own.address;
  }
  if (!first) return std::nullopt;
  constexpr std::uint64_t kEndBits = 0xFF'FFFF;
  std::uint64_t hash = first->high ^ first->low;
  for (const std::uint8_t byte : self.mac) hash = std::rotl((hash ^ byte) * 0x9E37'79B9'7F4A'7C15U, 32);
  return IpAddress{0xFE80ULL << 48U, (hash & ~kEndBits) | (first->low & kEndBits)};
}

}  // namespace

Interface::Interface(const config::Config& config, const Identity& identity)
    : Identity{identity},
      policy_{network},
      link_local_{choose_link_local(identity)},
      groups_{groups_to_hear(config)} {
  for (const config::Service& service : config.services) {
    for (const IpAddress& group : service.multicast)
      listeners_.push_back({group, service.udp_port.value_or(0)});
  }
  std::ranges::sort(groups_, kByGroup);
  std::ranges::sort(listeners_, kByGroup, &Listener::group);
}

bool Interface::hears(const config::MacAddress& to, const IpAddress& destination) const {
  if (!destination.is_multicast()) return to == mac && has(destination);
  // Some switches and access points give each member a copy that is addressed to it.
  return (to == group_mac(destination) || to == mac) &&
         std::ranges::binary_search(groups_, destination, kByGroup);
}

bool Interface::serves(const IpAddress& destination, std::uint16_t port) const {
  return network.lists(destination) || has_listener(destination, port);
}

bool Interface::serves(const IpAddress& destination) const {
  return network.lists(destination) ||
         std::ranges::binary_search(listeners_, destination, kByGroup, &Listener::group);
}

IpAddress Interface::source_for(const IpAddress& destination) const {
  if (destination.is_link_local()) return link_local();
  const IpAddress hop = destination.is_multicast() || network.is_on_link(destination)
                            ? destination
                            : network.gateway_for(destination).value_or(destination);
  std::optional<IpAddress> first;
  for (const IpNetwork& own : network.addresses) {
    if (!own.address.same_family(destination) || own.address.is_link_local()) continue;
    if (own.contains(hop)) return own.address;
    if (!first) first = own.address;
  }
  return first ? *first : link_local();
}

}  // namespace margay::nf
