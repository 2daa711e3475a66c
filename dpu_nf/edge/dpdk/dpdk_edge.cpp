#include "edge/dpdk/dpdk_edge.hpp"

#include <rte_ethdev.h>

#include <array>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {
namespace {

static_assert(config::kRefusedPerPass >= kMostPacketsPerPass && config::kHeldReplies >= ring::kMaxBatch);

/// A frame that spans mbufs is longer than the MTU, and counts as malformed.
std::span<std::byte> frame_of(rte_mbuf& packet) {
  return {data_of(packet), packet.nb_segs == 1 ? packet.data_len : std::size_t{0}};
}

Vouched vouched_for(const rte_mbuf& packet) {
  return {.ip = (packet.ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD,
          .udp = (packet.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_GOOD};
}

bool tag_was_stripped(const rte_mbuf& packet) { return (packet.ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0; }

/// Strips the tag if the port has not. A tag with id 0 gives only a priority, and stands for no VLAN
/// (802.1Q).
std::uint16_t take_vlan(rte_mbuf& packet) {
  if (!tag_was_stripped(packet) && packet.data_len >= kEthernetBytes + RTE_VLAN_HLEN) rte_vlan_strip(&packet);
  return tag_was_stripped(packet) ? packet.vlan_tci & kVlanIdBits : 0;
}

}  // namespace

DpdkEdge::DpdkEdge(const config::Config& config, const PortQueue& queue, rte_mempool& joined)
    : queue_{queue},
      plain_{queue.self},
      vlan_{config.network.vlan},
      longest_request_{config::longest_request(config)},
      reassembler_{std::make_unique<Reassembler>(config, joined)},
      sender_{std::make_unique<FrameSender>(queue)} {}

Received DpdkEdge::receive(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
  reassembler_->sweep(counters);
  std::array<rte_mbuf*, kBurst> buffer;  // NOLINT(*-member-init): the burst fills what it reports
  const unsigned count = rte_eth_rx_burst(queue_.port, queue_.index, buffer.data(), kBurst);
  const auto packets = std::span{buffer}.first(count);
  for (const rte_mbuf* packet : packets) prefetch_frame(packet);

  Arrival* next = arrivals.data();
  for (rte_mbuf* packet : packets) {
    // Where no tag is expected, one that is still in the frame makes it other than plain.
    const bool on_our_vlan = vlan_ ? take_vlan(*packet) == *vlan_ : !tag_was_stripped(*packet);
    next->message.handle = packet;
    if (!on_our_vlan || !plain_.read(frame_of(*packet), vouched_for(*packet), *next)) [[unlikely]] {
      if (!take_frame(packet, *next, counters)) continue;
    }
    ++next;
  }
  return {static_cast<unsigned>(next - arrivals.data()), count};
}

[[gnu::noinline, gnu::cold]] bool DpdkEdge::take_frame(rte_mbuf* packet, Arrival& arrival,
                                                       EdgeCounters& counters) {
  const std::optional<Frame> other =
      take_vlan(*packet) == vlan_.value_or(0)
          ? parse_frame(frame_of(*packet), queue_.self, vouched_for(*packet), arrival)
          : Frame::kNotForUs;
  if (!other) return true;
  if (other == Frame::kFragment) return reassembler_->add(*packet, arrival, counters);
  // The port has cut it short, but it would have been refused anyway.
  if (other == Frame::kTruncated && parse_start(frame_of(*packet), arrival) > longest_request_) {
    arrival.receipt = Receipt::kTooLarge;
    return true;
  }
  ++counters[*other];
  if (other == Frame::kArp || other == Frame::kPing) {
    set_length(*packet, answer_frame(frame_of(*packet), *other, queue_.self));
    sender_->send_answer(packet, *other);
  } else {
    rte_pktmbuf_free(packet);
  }
  return false;
}

bool DpdkEdge::confirm(Message& message, EdgeCounters& counters) {
  const bool sound = intact(message);
  message.unconfirmed = 0;
  if (!sound) [[unlikely]] {
    ++counters[Frame::kBadChecksum];
    rte_pktmbuf_free(mbuf_of(message.handle));
  }
  return sound;
}

void DpdkEdge::release(std::span<const MessageHandle> handles) {
  for (MessageHandle handle : handles) rte_pktmbuf_free(mbuf_of(handle));
}

}  // namespace margay::nf
