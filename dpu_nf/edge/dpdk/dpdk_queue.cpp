#include "edge/dpdk/dpdk_queue.hpp"

#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_prefetch.h>

#include <algorithm>
#include <array>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/fragmenter.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {
namespace {

constexpr std::size_t kSendBurst = 32;

void set_length(rte_mbuf& packet, std::size_t bytes) {
  packet.pkt_len = packet.data_len = static_cast<std::uint16_t>(bytes);
  packet.ol_flags = 0;
}

/// A frame that spans mbufs is longer than the MTU, and counts as malformed.
std::span<std::byte> frame_of(rte_mbuf& packet) {
  return {data_of(packet), packet.nb_segs == 1 ? packet.data_len : std::size_t{0}};
}

/// Where the frame usually starts: reading the mbuf to be sure would be waiting for it.
void prefetch_frame(const rte_mbuf* packet) {
  rte_prefetch0(reinterpret_cast<const std::byte*>(packet + 1) + RTE_PKTMBUF_HEADROOM);
}

Vouched vouched_for(const rte_mbuf& packet) {
  return {.ip = (packet.ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK) == RTE_MBUF_F_RX_IP_CKSUM_GOOD,
          .udp = (packet.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK) == RTE_MBUF_F_RX_L4_CKSUM_GOOD};
}

bool tag_was_stripped(const rte_mbuf& packet) { return (packet.ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED) != 0; }

/// Strips the tag if the port has not. With no `vlan`, a tag that is still in the frame is the parser's to
/// refuse.
bool arrived_on(std::optional<std::uint16_t> vlan, rte_mbuf& packet) {
  if (!vlan) [[likely]]
    return !tag_was_stripped(packet);
  if (!tag_was_stripped(packet) && packet.data_len >= kEthernetBytes + RTE_VLAN_HLEN) rte_vlan_strip(&packet);
  return tag_was_stripped(packet) && (packet.vlan_tci & kVlanIdBits) == *vlan;
}

/// Cannot fail: the mbufs are our own, and their headroom is unused.
[[gnu::noinline]] void restore_tags(std::span<rte_mbuf*> packets) {
  for (rte_mbuf*& packet : packets) rte_vlan_insert(&packet);
}

}  // namespace

Burst DpdkQueue::receive(std::span<Datagram> datagrams, Tally<Frame>& other_frames) {
  reassembler_->sweep(other_frames);
  std::array<rte_mbuf*, kBurst> buffer;  // NOLINT(*-member-init): the burst fills what it reports
  Burst burst{.frames = rte_eth_rx_burst(port_, queue_, buffer.data(), kBurst)};
  const auto packets = std::span{buffer}.first(burst.frames);
  for (const rte_mbuf* packet : packets) prefetch_frame(packet);

  Datagram* next = datagrams.data();
  for (rte_mbuf* packet : packets) {
    if (!arrived_on(vlan_, *packet)) [[unlikely]] {
      ++other_frames[Frame::kNotForUs];
      rte_pktmbuf_free(packet);
      continue;
    }
    next->origin = packet;
    if (!plain_.read(frame_of(*packet), vouched_for(*packet), *next)) [[unlikely]] {
      if (!take_frame(packet, *next, other_frames)) continue;
    }
    ++next;
  }
  burst.datagrams = static_cast<unsigned>(next - datagrams.data());
  return burst;
}

[[gnu::noinline, gnu::cold]] bool DpdkQueue::take_frame(rte_mbuf* packet, Datagram& datagram,
                                                        Tally<Frame>& other_frames) {
  datagram.header_sum = 0;
  const std::optional<Frame> other = parse_frame(frame_of(*packet), self_, vouched_for(*packet), datagram);
  if (!other) return true;
  if (other == Frame::kFragment) return reassembler_->add(*packet, datagram, other_frames);
  ++other_frames[*other];
  if (other == Frame::kArp || other == Frame::kPing) {
    set_length(*packet, answer_frame(frame_of(*packet), *other, self_));
    static_cast<void>(send({&packet, 1}));  // The asker tries again.
  } else {
    rte_pktmbuf_free(packet);
  }
  return false;
}

template <bool kOffload>
std::size_t DpdkQueue::frame_replies(std::span<const Reply> replies, rte_mbuf** packets) const {
  const std::size_t frame_payload = self_.network.frame_payload();
  for (const Reply& reply : replies) {
    rte_prefetch0(reply.origin);
    prefetch_frame(static_cast<const rte_mbuf*>(reply.origin));
  }
  rte_mbuf** next = packets;
  for (const Reply& reply : replies) {
    if (reply.header_bytes + reply.body.size() > frame_payload) [[unlikely]]
      break;
    auto* packet = *next++ = static_cast<rte_mbuf*>(reply.origin);
    if (packet->nb_segs > 1) [[unlikely]]
      cut_chain(*packet);
    set_length(*packet, write_reply(data_of(*packet), reply, self_, kOffload));
    if constexpr (kOffload) {
      packet->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM;
      packet->tx_offload = rte_mbuf_tx_offload(kEthernetBytes, kIpBytes, kUdpBytes, 0, 0, 0, 0);
    }
  }
  return static_cast<std::size_t>(next - packets);
}

std::size_t DpdkQueue::transmit(std::span<const Reply> replies) {
  std::array<rte_mbuf*, kSendBurst> packets;  // NOLINT(*-member-init): filled before each use
  std::size_t taken = 0;
  std::size_t sent = 0;
  while (taken < replies.size() && sent == taken) {
    const auto burst = replies.subspan(taken, std::min(kSendBurst, replies.size() - taken));
    const std::size_t count = checksum_offload_ ? frame_replies<true>(burst, packets.data())
                                                : frame_replies<false>(burst, packets.data());
    if (count > 0) [[likely]] {
      taken += count;
      sent += send(std::span{packets}.first(count));
    } else if (send_in_fragments(replies[taken++])) {
      ++sent;
    }
  }
  // The queue is full.
  for (const Reply& reply : replies.subspan(taken)) rte_pktmbuf_free(static_cast<rte_mbuf*>(reply.origin));
  return sent;
}

bool DpdkQueue::send_in_fragments(const Reply& reply) const {
  std::array<rte_mbuf*, config::kMaxFragments> room{};
  const auto fragments = fragment_reply(reply, self_, ip_ids_.fetch_add(1, std::memory_order_relaxed), room);
  return !fragments.empty() && send(fragments) == fragments.size();
}

std::size_t DpdkQueue::send(std::span<rte_mbuf*> packets) const {
  if (vlan_) restore_tags(packets);
  const std::size_t sent =
      rte_eth_tx_burst(port_, queue_, packets.data(), static_cast<std::uint16_t>(packets.size()));
  for (rte_mbuf* refused : packets.subspan(sent)) rte_pktmbuf_free(refused);
  return sent;
}

void DpdkQueue::release(std::span<const Origin> origins) {
  for (Origin origin : origins) rte_pktmbuf_free(static_cast<rte_mbuf*>(origin));
}

}  // namespace margay::nf
