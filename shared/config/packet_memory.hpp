#pragma once

#include <algorithm>

#include "config/fragments.hpp"
#include "config/steering.hpp"

/// The packet buffers that margay-nf allocates for each queue. Nothing here touches DPDK.
namespace margay::config {

/// The most that a receive or a transmit queue is given.
inline constexpr std::uint16_t kDescriptors = 1024;
inline constexpr unsigned kPoolCache = 512;
/// The fragmented datagrams that a queue gathers at once, beyond its `assembly_reserve`.
inline constexpr unsigned kOverflowAssemblies = 256;
/// The most replies that wait for a full transmit queue.
inline constexpr unsigned kHeldReplies = 256;
/// The most datagrams that a group holds, for one pass of its loop, only to refuse them.
inline constexpr unsigned kRefusedPerPass = 256;
/// The most requests that wait for the MAC address to which their results must go.
inline constexpr unsigned kWaitingRequests = 256;

/// By how much the backlogs of the services that a reload adds may outgrow those that it removes.
inline constexpr unsigned kSpareBacklog = 2048;

struct Pool {
  unsigned mbufs = 0;
  unsigned room = 0;  ///< Bytes of data in each.
};

struct PacketMemory {
  Pool frames;
  Pool joined;  ///< For reassembled datagrams that outgrow a frame's mbuf.

  [[nodiscard]] std::uint64_t bytes() const {
    constexpr std::uint64_t kOverhead = 384;  // An mbuf's header and headroom, and the pool's record of it.
    return frames.mbufs * (frames.room + kOverhead) + joined.mbufs * (joined.room + kOverhead);
  }
};

inline bool has_next_hop(const Service& service) {
  return service.reply_to && !service.reply_to->address.is_multicast();
}

inline unsigned longest_request(const Config& config) {
  unsigned longest = 0;
  for (const Service& service : config.services)
    longest = std::max(longest, max_datagram(config.network, service));
  return longest;
}

inline unsigned datagram_backlog(const Config& config) {
  unsigned total = 0;
  for (const Service& service : config.services) total += service.udp_port ? service.backlog : 0;
  return total;
}

/// What a queue sets aside for requests whose last fragment has yet to come.
struct AssemblyReserve {
  unsigned datagrams = 0;
  unsigned fragments = 0;
};

/// Enough for as many of their longest requests at once as the services could hold.
inline AssemblyReserve assembly_reserve(const Config& config) {
  AssemblyReserve reserve;
  for (const Service& service : config.services) {
    if (!takes_fragments(config, service)) continue;
    reserve.datagrams += service.backlog;
    const unsigned fragments =
        fragments_in(max_datagram(config.network, service), config.network.mtu, config.network.has_ipv6());
    reserve.fragments += service.backlog * (fragments - 1);
  }
  return reserve;
}

/// Enough for every holder to have its fill at once, so that none can starve another. Any service's request
/// may arrive at any queue. `port_mtu` counts where the port must keep a larger one than the config's.
inline PacketMemory packet_memory(const Config& config, unsigned port_mtu = 0) {
  constexpr unsigned kSpare = 1024;  // For one pass's frames, and for drivers that keep mbufs of their own.
  const unsigned mtu = std::max(config.network.mtu, port_mtu);
  const AssemblyReserve reserve = assembly_reserve(config);
  const unsigned fragments =
      reserve.fragments + kOverflowAssemblies * (kMaxFragments - 1) + kHeldReplies * kMaxFragments;
  PacketMemory memory{
      // Any frame fits one mbuf. Some NICs use only whole KiB of it.
      .frames = {2U * kDescriptors + 2 * kPoolCache + kSpare + kSpareBacklog + fragments,
                 std::max((mtu + 64 + 1023) / 1024 * 1024, 2048U)},
      .joined = {kRefusedPerPass + reserve.datagrams, longest_request(config) + 8}};  // With the UDP header.
  memory.frames.mbufs += datagram_backlog(config);
  if (std::ranges::any_of(config.services, has_next_hop)) {
    memory.frames.mbufs += kWaitingRequests;
    memory.joined.mbufs += kWaitingRequests;
  }
  return memory;
}

}  // namespace margay::config
