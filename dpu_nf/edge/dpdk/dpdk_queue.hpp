#pragma once

#include <atomic>
#include <memory>

#include "edge/dpdk/plain_frame.hpp"
#include "edge/dpdk/reassembler.hpp"

namespace margay::nf {

/// One receive and transmit queue pair of a DPDK port, as a Port. An origin is the request's mbuf, and a
/// reply that fits a frame is written over it. ARP and ping are answered here. A VLAN tag waits in the mbuf's
/// `vlan_tci` until the answer leaves, so that headers lie at the same offsets with and without one.
class DpdkQueue {
 public:
  /// `ip_ids` numbers the fragmented replies of all the port's queues.
  DpdkQueue(std::uint16_t port, std::uint16_t queue, const Identity& self, bool checksum_offload,
            rte_mempool& joined, std::atomic<std::uint16_t>& ip_ids)
      : port_{port},
        queue_{queue},
        self_{self},
        plain_{self},
        vlan_{self.network.vlan},
        checksum_offload_{checksum_offload},
        reassembler_{std::make_unique<Reassembler>(self.network, joined)},
        ip_ids_{ip_ids} {}

  Burst receive(std::span<Datagram> datagrams, Tally<Frame>& other_frames);
  std::size_t transmit(std::span<const Reply> replies);
  static void release(std::span<const Origin> origins);

 private:
  /// Deals with any frame, and says whether it made a datagram.
  bool take_frame(rte_mbuf* packet, Datagram& datagram, Tally<Frame>& other_frames);
  /// Takes all the packets, and returns how many of them the port accepted.
  [[nodiscard]] std::size_t send(std::span<rte_mbuf*> packets) const;
  /// Writes replies over their requests, up to the first that outgrows a frame. Returns how many.
  template <bool kOffload>
  [[nodiscard]] std::size_t frame_replies(std::span<const Reply> replies, rte_mbuf** packets) const;
  /// Whether the port accepted every fragment.
  [[nodiscard]] bool send_in_fragments(const Reply& reply) const;

  std::uint16_t port_;
  std::uint16_t queue_;
  Identity self_;
  PlainFrameReader plain_;
  std::optional<std::uint16_t> vlan_;
  bool checksum_offload_;
  std::unique_ptr<Reassembler> reassembler_;
  std::atomic<std::uint16_t>& ip_ids_;
};

}  // namespace margay::nf
