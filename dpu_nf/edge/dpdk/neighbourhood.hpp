#pragma once

#include "edge/dpdk/discovery/memberships.hpp"
#include "edge/dpdk/next_hops.hpp"

namespace margay::nf {

/// What all the queues of a port know of the other machines on its network.
struct Neighbourhood {
  Neighbourhood(const config::Config& config, bool isolated)
      : left_to_linux{isolated}, next_hops{config}, memberships{config} {}

  /// Linux has the port's ARP, neighbour discovery, IGMP and MLD, so the queues send none. A control thread
  /// then joins the groups, and fills in `next_hops`.
  const bool left_to_linux;
  NextHops next_hops;
  Memberships memberships;
};

}  // namespace margay::nf
