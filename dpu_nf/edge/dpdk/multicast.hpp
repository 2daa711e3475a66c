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

/// Several groups may share one (RFC 1112, 6.4; RFC 2464, 7).
constexpr config::MacAddress group_mac(const IpAddress& group) {
  const auto byte = [&](unsigned shift) { return static_cast<std::uint8_t>(group.low >> shift); };
  if (!group.is_v4()) return {0x33, 0x33, byte(24), byte(16), byte(8), byte(0)};
  return {0x01, 0x00, 0x5E, static_cast<std::uint8_t>(byte(16) & 0x7FU), byte(8), byte(0)};
}

/// Each once: the services' groups, each IPv6 address's solicited-node group, kAllNodes if there is such an
/// address, and kAllHosts if a service has an IPv4 group.
std::vector<IpAddress> groups_to_hear(const config::Config& config);

}  // namespace margay::nf
