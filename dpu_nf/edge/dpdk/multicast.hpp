#pragma once

#include <vector>

#include "config/config.hpp"

/// The multicast groups that a port must hear, and their MAC addresses.
namespace margay::nf {

/// Every machine is in these two, and none reports them.
inline constexpr IpAddress kAllHosts = IpAddress::v4(0xE000'0001);
inline constexpr IpAddress kAllNodes{0xFF02ULL << 48U, 1};

/// The group in which neighbours ask for an IPv6 address's MAC (RFC 4291, 2.7.1).
constexpr IpAddress solicited_node_group(const IpAddress& address) {
  return {kAllNodes.high, 0x1'FF00'0000 | (address.low & 0xFF'FFFFU)};
}

/// A group's MAC address, as a little-endian word. Several groups may share one (RFC 1112, 6.4; RFC 2464, 7).
inline std::uint64_t group_mac_word(const IpAddress& group) {
  if (group.is_v4()) return 0x5E'0001 | std::uint64_t{htobe32(group.as_v4() & 0x7F'FFFFU)} << 16U;
  return 0x3333 | std::uint64_t{htobe32(static_cast<std::uint32_t>(group.low))} << 16U;
}

inline config::MacAddress group_mac(const IpAddress& group) {
  const std::uint64_t word = group_mac_word(group);
  config::MacAddress mac;
  std::memcpy(mac.data(), &word, mac.size());
  return mac;
}

/// Each once: the services' groups, each IPv6 address's solicited-node group, kAllNodes if there is such an
/// address, and kAllHosts if a service has an IPv4 group.
std::vector<IpAddress> groups_to_hear(const config::Config& config);

}  // namespace margay::nf
