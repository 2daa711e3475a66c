#pragma once

#include <memory>

#include "edge/dpdk/discovery/announcer.hpp"
#include "edge/dpdk/frame_sender.hpp"
#include "edge/dpdk/late_checksum.hpp"
#include "edge/dpdk/plain_frame.hpp"
#include "edge/dpdk/reassembler.hpp"
#include "edge/dpdk/waiting_room.hpp"

namespace margay::nf {

/// One receive and transmit queue pair of a DPDK port, as an Edge. A message's handle is its mbuf, and a
/// reply that fits a frame is written over it. Ping, ARP and their like are answered here. A VLAN tag waits
/// in the mbuf's `vlan_tci` until the answer leaves, so that headers lie at the same offsets with and without
/// one.
class DpdkEdge : public LateChecksum {
 public:
  /// `joined` is for datagrams that outgrow the mbuf of their first fragment.
  DpdkEdge(const config::Config& config, const PortQueue& queue, rte_mempool& joined);

  Received receive(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
    return has_chores_ ? receive_with_chores(arrivals, counters) : receive_burst(arrivals, counters);
  }
  unsigned hand_over(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters);
  static bool confirm(Message& message, EdgeCounters& counters);

  [[nodiscard]] std::uint32_t longest_send() const { return config::largest_datagram(self_->network); }
  [[nodiscard]] std::size_t send_room() const { return sender_->room(); }
  SendProgress send(std::span<const Send> sends, Time now) { return sender_->send(sends, now); }
  void send_or_drop(std::span<const Send> sends) { sender_->send_or_drop(sends); }
  /// All of its frames lie there, but for joined fragments.
  [[nodiscard]] std::vector<std::span<std::byte>> packet_memory() const;
  static IpEndpoint sender_of(MessageHandle handle);
  [[nodiscard]] MessageHandle blank() const;
  static void release(std::span<const MessageHandle> handles);

 private:
  Received receive_burst(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters);
  Received receive_with_chores(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters);
  // Each deals with any frame, and says whether it made an arrival.
  bool take_frame(rte_mbuf* packet, Arrival& arrival, EdgeCounters& counters);
  bool take_rare_frame(rte_mbuf* packet, Arrival& arrival, EdgeCounters& counters);

  PortQueue queue_;
  std::unique_ptr<const Interface> self_;
  PlainFrameReader plain_;
  std::optional<std::uint16_t> vlan_;
  unsigned longest_request_;  ///< Of any service.
  std::unique_ptr<Reassembler> reassembler_;
  std::unique_ptr<FrameSender> sender_;
  std::unique_ptr<Announcer> announcer_;       ///< Of the first queue, if the port has anything to announce.
  std::unique_ptr<WaitingRoom> waiting_room_;  ///< If there are next hops.
  bool has_chores_ = false;                    ///< Whether it has either.
  unsigned bursts_ = 0;
};

static_assert(Edge<DpdkEdge>);

}  // namespace margay::nf
