#pragma once

#include <algorithm>

#include "config/config.hpp"
#include "ring/format.hpp"

namespace margay::config {

/// The most that a datagram may come in, or leave in.
inline constexpr unsigned kMaxFragments = 8;

/// What a fragment carries: a multiple of 8 bytes, after IPv4's header or after IPv6's two.
constexpr unsigned fragment_bytes(unsigned mtu, bool ipv6) { return (mtu - (ipv6 ? 48 : 20)) & ~7U; }

/// The most UDP payload in a request or a reply. The UDP header takes 8 bytes of the total.
constexpr unsigned largest_datagram(unsigned mtu, bool ipv6 = false) {
  return std::min(ring::kMaxBody, kMaxFragments * fragment_bytes(mtu, ipv6) - 8);
}
static_assert(largest_datagram(1500) == 11832 && largest_datagram(1500, true) == 11576);

/// The same in every family that is served.
inline unsigned largest_datagram(const Network& network) {
  return largest_datagram(network.mtu, network.has_ipv6());
}

/// The most that `max_request` may be for a service that takes only datagrams.
inline unsigned largest_request(const Network& network) {
  return network.stack == Stack::kLinux ? ring::kMaxBody : largest_datagram(network);
}

/// The longest request that the service takes as a datagram.
inline unsigned max_datagram(const Network& network, const Service& service) {
  return service.udp_port ? std::min(service.max_request, largest_request(network)) : 0;
}

/// The longest body that every ring of the service must hold, whatever its kernel or model needs.
inline unsigned promised_body(const Network& network, const Service& service) {
  if (!service.fitted) return service.max_body();
  return service.udp_port ? max_datagram(network, service) - service.header_bytes : 0;
}

/// How many fragments a UDP payload takes, if each is as large as it can be.
constexpr unsigned fragments_in(unsigned payload, unsigned mtu, bool ipv6) {
  const unsigned each = fragment_bytes(mtu, ipv6);
  return (payload + 8 + each - 1) / each;
}
static_assert(fragments_in(1473, 1500, false) == 2 && fragments_in(11832, 1500, false) == kMaxFragments);

}  // namespace margay::config
