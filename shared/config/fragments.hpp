#pragma once

#include <algorithm>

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

}  // namespace margay::config
