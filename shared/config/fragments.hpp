#pragma once

#include <algorithm>

#include "config/config.hpp"
#include "ring/format.hpp"

namespace margay::config {

/// As many as DPDK's reassembly joins.
inline constexpr unsigned kMaxFragments = 8;

/// The most UDP payload in a request or a reply. A fragment carries a multiple of 8 bytes (RFC 791) after
/// its 20-byte header, and the UDP header takes 8 of the total.
constexpr unsigned largest_datagram(unsigned mtu) {
  return std::min(ring::kMaxBody, kMaxFragments * ((mtu - 20) & ~7U) - 8);
}
static_assert(largest_datagram(1500) == 11832);

/// The most that `max_request` may be.
inline unsigned largest_request(const Network& network) {
  return network.stack == Stack::kLinux ? ring::kMaxBody : largest_datagram(network.mtu);
}

/// How many fragments a UDP payload takes, if each is as large as it can be.
constexpr unsigned fragments_in(unsigned payload, unsigned mtu) {
  const unsigned each = (mtu - 20) & ~7U;
  return (payload + 8 + each - 1) / each;
}
static_assert(fragments_in(1473, 1500) == 2 && fragments_in(largest_datagram(1500), 1500) == kMaxFragments);

}  // namespace margay::config
