#pragma once

#include "edge/dpdk/fragment_table.hpp"
#include "edge/dpdk/frame.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace margay::nf {

/// Makes datagrams of one queue's fragments. A datagram's handle is its first fragment's mbuf. If the whole
/// does not fit there, it lies in an mbuf from `joined` that is chained behind.
class Reassembler {
 public:
  Reassembler(const config::Config& config, const Interface& self, rte_mempool& joined);
  Reassembler(const Reassembler&) = delete;
  Reassembler& operator=(const Reassembler&) = delete;
  ~Reassembler();

  /// Takes a frame that parsed as kFragment. True if that ends a datagram, whole or refused, with an arrival.
  bool add(rte_mbuf& packet, Arrival& arrival, EdgeCounters& counters);

  /// Drops what has waited too long. It reads the clock only while it holds fragments.
  void sweep(EdgeCounters& counters) {
    if (table_.empty()) [[likely]]
      return;
    table_.expire(Clock::now());
    counters[Frame::kFragment] += free_discarded();
  }

 private:
  /// Room for a UDP segment that begins with the payload of `head`, which is there already. Empty if there is
  /// no mbuf for it.
  std::span<std::byte> room_for(rte_mbuf& head, std::span<const std::byte> payload, std::size_t bytes);
  std::size_t free_discarded();

  const Interface& self_;
  FragmentTable table_;
  unsigned longest_joined_;  ///< No service takes more, so `joined_` has no room for it.
  rte_mempool& joined_;
};

}  // namespace margay::nf
