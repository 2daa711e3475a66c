#include "edge/dpdk/dpdk_edge.hpp"

#include <rte_ethdev.h>

#include <array>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/discovery/hear.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {
namespace {

static_assert(HoldingEdge<DpdkEdge> && config::kWaitingRequests <= kMostPacketsPerPass);
static_assert(config::kRefusedPerPass >= kMostPacketsPerPass && config::kHeldReplies >= ring::kMaxBatch);

/// An idle lcore still receives about once a millisecond.
constexpr unsigned kBurstsPerClockReading = 16;

/// CKSUM_NONE says that the data is sound though its checksum was never finished, as virtio does of a frame
/// from the same hypervisor. It has the bit of CKSUM_GOOD, which the other two states lack.
Vouched vouched_for(const rte_mbuf& packet) {
  static_assert(RTE_MBUF_F_RX_IP_CKSUM_NONE == (RTE_MBUF_F_RX_IP_CKSUM_GOOD | RTE_MBUF_F_RX_IP_CKSUM_BAD) &&
                RTE_MBUF_F_RX_L4_CKSUM_NONE == (RTE_MBUF_F_RX_L4_CKSUM_GOOD | RTE_MBUF_F_RX_L4_CKSUM_BAD));
  return {.ip = (packet.ol_flags & RTE_MBUF_F_RX_IP_CKSUM_GOOD) != 0,
          .udp = (packet.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_GOOD) != 0};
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
      self_{std::make_unique<Interface>(config, queue.self)},
      plain_{*self_},
      vlan_{config.network.vlan},
      longest_request_{config::longest_request(config)},
      reassembler_{std::make_unique<Reassembler>(config, *self_, joined)},
      sender_{std::make_unique<FrameSender>(config, queue, *self_)} {
  if (queue.index == 0 && Announcer::is_needed(queue.neighbourhood)) {
    const auto transmit = [&sender = *sender_](std::span<const std::byte> frame) {
      return sender.send_discovery(frame);
    };
    announcer_ = std::make_unique<Announcer>(*self_, queue.neighbourhood, transmit, Clock::now());
  }
  if (const NextHops& next_hops = queue.neighbourhood.next_hops; !next_hops.addresses().empty())
    waiting_room_ = std::make_unique<WaitingRoom>(config, next_hops);
  has_chores_ = announcer_ || waiting_room_;
}

Received DpdkEdge::receive_with_chores(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
  if (announcer_ && ++bursts_ % kBurstsPerClockReading == 0) announcer_->tick(Clock::now());
  if (!waiting_room_) return receive_burst(arrivals, counters);

  counters[Frame::kNoNextHop] += sender_->take_unroutable();
  if (!waiting_room_->empty()) [[unlikely]] {
    if (const unsigned count = waiting_room_->let_go(arrivals, Clock::now()); count > 0)
      return {count, kBurst};
  }
  const Received received = receive_burst(arrivals, counters);
  return {waiting_room_->keep_some(arrivals.first(received.arrivals)), received.packets};
}

unsigned DpdkEdge::hand_over(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
  if (!waiting_room_) return 0;
  counters[Frame::kNoNextHop] += sender_->take_unroutable();
  return waiting_room_->let_go(arrivals, Time::max());
}

Received DpdkEdge::receive_burst(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
  reassembler_->sweep(counters);
  std::array<rte_mbuf*, kBurst> buffer;  // NOLINT(*-member-init): the burst fills what it reports
  const unsigned count = rte_eth_rx_burst(queue_.port, queue_.index, buffer.data(), kBurst);
  const auto packets = std::span{buffer}.first(count);
#pragma GCC unroll 4
  for (const rte_mbuf* packet : packets) prefetch_frame(packet);

  Arrival* next = arrivals.data();
  const auto read_all = [&](auto on_our_vlan) {
    for (rte_mbuf* packet : packets) {
      next->message.handle = packet;
      if (!on_our_vlan(*packet) || !plain_.read(frame_of(*packet), vouched_for(*packet), *next))
          [[unlikely]] {
        if (!take_frame(packet, *next, counters)) continue;
      }
      ++next;
    }
  };
  if (vlan_) {
    read_all([id = *vlan_](rte_mbuf& packet) { return take_vlan(packet) == id; });
  } else {
    // A tag that is still in the frame makes it other than plain.
    read_all([](const rte_mbuf& packet) { return !tag_was_stripped(packet); });
  }
  return {static_cast<unsigned>(next - arrivals.data()), count};
}

[[gnu::noinline]] bool DpdkEdge::take_frame(rte_mbuf* packet, Arrival& arrival, EdgeCounters& counters) {
  const bool on_our_vlan = vlan_ ? take_vlan(*packet) == *vlan_ : !tag_was_stripped(*packet);
  return (on_our_vlan && plain_.read_any(frame_of(*packet), vouched_for(*packet), arrival)) ||
         take_rare_frame(packet, arrival, counters);
}

[[gnu::noinline]] bool DpdkEdge::take_rare_frame(rte_mbuf* packet, Arrival& arrival, EdgeCounters& counters) {
  const std::optional<Frame> other =
      take_vlan(*packet) == vlan_.value_or(0)
          ? parse_frame(frame_of(*packet), *self_, vouched_for(*packet), arrival)
          : Frame::kNotForUs;
  if (!other) return true;
  if (other == Frame::kFragment) return reassembler_->add(*packet, arrival, counters);
  // The port has cut it short, but it would have been refused anyway.
  if (other == Frame::kTruncated && parse_start(frame_of(*packet), *self_, arrival) > longest_request_) {
    arrival.receipt = Receipt::kTooLarge;
    return true;
  }
  const HeardFrame heard = is_discovery(*other)
                               ? hear_discovery(frame_of(*packet), *other, *self_, queue_.neighbourhood,
                                                Clock::now(), data_of(*packet))
                               : HeardFrame{*other};
  ++counters[heard.kind];
  if (heard.kind == Frame::kPing) {
    set_length(*packet, answer_ping(frame_of(*packet), *self_));
    sender_->send_ping_answer(packet);
  } else if (heard.answer_bytes > 0) {
    set_length(*packet, heard.answer_bytes);
    sender_->send_discovery(packet);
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

std::vector<std::span<std::byte>> DpdkEdge::packet_memory() const {
  using Spans = std::vector<std::span<std::byte>>;
  const auto add = [](rte_mempool* /*pool*/, void* all, rte_mempool_memhdr* chunk, unsigned /*index*/) {
    Spans& spans = *static_cast<Spans*>(all);
    auto* const first = static_cast<std::byte*>(chunk->addr);
    // With small pages, a pool has a chunk for each.
    if (!spans.empty() && spans.back().data() + spans.back().size() == first) {
      spans.back() = {spans.back().data(), spans.back().size() + chunk->len};
    } else {
      spans.emplace_back(first, chunk->len);
    }
  };
  Spans spans;
  rte_mempool_mem_iter(&queue_.frames, add, &spans);
  return spans;
}

IpEndpoint DpdkEdge::sender_of(MessageHandle handle) {
  rte_mbuf& head = *mbuf_of(handle);  // Of a joined datagram, that is its first fragment.
  const std::optional<IpPacket> ip = read_ip({data_of(head), head.data_len});
  return ip && ip->payload.size() >= kUdpBytes ? IpEndpoint{ip->source, read16(ip->payload.data())}
                                               : IpEndpoint{};
}

MessageHandle DpdkEdge::blank() const {
  rte_mbuf* packet = rte_pktmbuf_alloc(&queue_.frames);
  if (packet != nullptr) packet->vlan_tci = vlan_.value_or(0);
  return packet;
}

void DpdkEdge::release(std::span<const MessageHandle> handles) {
  for (MessageHandle handle : handles) rte_pktmbuf_free(mbuf_of(handle));
}

}  // namespace margay::nf
