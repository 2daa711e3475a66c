#pragma once

#include <memory>

#include "edge/dpdk/fragment_table.hpp"
#include "edge/dpdk/frame.hpp"

struct rte_ip_frag_tbl;
struct rte_mbuf;
struct rte_mempool;

namespace margay::nf {

/// Makes datagrams of one queue's fragments. A datagram's handle is its first fragment's mbuf. If the whole
/// does not fit there, it lies in an mbuf from `joined` that is chained behind.
class Reassembler {
 public:
  Reassembler(const config::Config& config, rte_mempool& joined);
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
  struct DestroyJoiner {
    void operator()(rte_ip_frag_tbl* joiner) const;
  };

  bool join(std::span<const FragmentTable::Packet> packets, Arrival& arrival, EdgeCounters& counters);
  rte_mbuf& chain(std::span<const FragmentTable::Packet> packets);
  /// The chain's UDP header and payload in one piece. Empty if there is no mbuf for it.
  std::span<const std::byte> flatten(rte_mbuf& head);
  std::size_t free_discarded();

  FragmentTable table_;
  unsigned longest_joined_;  ///< No service takes more, so `joined_` has no room for it.
  std::unique_ptr<rte_ip_frag_tbl, DestroyJoiner> joiner_;
  rte_mempool& joined_;
};

}  // namespace margay::nf
