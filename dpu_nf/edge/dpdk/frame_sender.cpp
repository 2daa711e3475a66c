#include "edge/dpdk/frame_sender.hpp"

#include <rte_ethdev.h>

#include <algorithm>
#include <array>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/fragmenter.hpp"
#include "edge/dpdk/mbuf.hpp"

namespace margay::nf {
namespace {

constexpr std::size_t kSendBurst = 32;
constexpr std::size_t kFramesPerDiscovery = 16;
using Frames = std::array<rte_mbuf*, kSendBurst>;

std::span<const Send> first_burst(std::span<const Send> sends) {
  return sends.first(std::min(kSendBurst, sends.size()));
}

void free_requests(std::span<const Send> sends) {
  for (const Send& send : sends) rte_pktmbuf_free(mbuf_of(send.handle));
}

/// SendProgress can tell only of losses that follow all that was sent. So an unroutable reply is told as
/// sent, and its account is put right here.
void count_as_lost(ServiceLedger& account) {
  --account.replies;
  ++account.dropped[Drop::kTxFull];
}

template <Family kFamily>
bool outgrows_a_frame(const ReplyStamp& stamp, std::size_t mtu) {
  return stamp.udp_bytes > mtu - kIpBytesOf<kFamily>;
}

/// False if the reply outgrows a frame over IPv6. Over IPv4 it must not.
template <Family kFamily, bool kOffload>
[[gnu::always_inline]] inline bool write_over_request(const Send& send, const ReplyStamp& stamp, OwnMac mac,
                                                      std::size_t mtu) {
  if (kFamily == Family::kIpv6 && outgrows_a_frame<kFamily>(stamp, mtu)) [[unlikely]]
    return false;
  rte_mbuf& packet = *mbuf_of(send.handle);
  if (packet.nb_segs > 1) [[unlikely]]
    cut_chain(packet);
  set_length(packet, write_reply<kFamily>(data_of(packet), send, stamp, mac, kOffload));
  if constexpr (kOffload) {
    packet.ol_flags =
        RTE_MBUF_F_TX_UDP_CKSUM |
        (kFamily == Family::kIpv4 ? RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM : RTE_MBUF_F_TX_IPV6);
    packet.tx_offload = rte_mbuf_tx_offload(kEthernetBytes, kIpBytesOf<kFamily>, kUdpBytes, 0, 0, 0, 0);
  }
  return true;
}

}  // namespace

FrameSender::FrameSender(const config::Config& config, const PortQueue& queue, const Interface& self)
    : queue_{queue},
      collectors_{config, self, queue.neighbourhood.next_hops},
      tagged_{self.network.vlan.has_value()},
      only_ipv4_senders_{!self.network.has_ipv6() && collectors_.empty()} {}

[[gnu::always_inline]] inline bool FrameSender::route(const Send& send) const {
  return send.to == kToSender || collectors_.readdress(data_of(*mbuf_of(send.handle)), send.to);
}

bool FrameSender::fits_a_frame(const Send& send) const {
  const bool ipv6 = holds_ipv6(data_of(*mbuf_of(send.handle)));
  return (ipv6 ? kIpv6Bytes : kIpBytes) + kUdpBytes + send.size() <= queue_.self.network.mtu;
}

template <bool kOffload, bool kOnlyIpv4Senders>
[[gnu::noinline]] std::size_t FrameSender::frame_in_place(std::span<const Send> sends,
                                                          rte_mbuf** frames) const {
  const std::size_t mtu = queue_.self.network.mtu;
  const OwnMac mac = queue_.self.mac;
#pragma GCC unroll 4
  for (const Send& send : sends) {
    rte_prefetch0(send.handle);
    prefetch_frame(mbuf_of(send.handle));
  }
  rte_mbuf** next = frames;
  for (auto send = sends.begin(); send != sends.end();) {
    // Most services give replies of one size, so a stamp usually serves for all.
    const ReplyStamp stamp{*send};
    if (outgrows_a_frame<Family::kIpv4>(stamp, mtu)) break;
    do {
      rte_mbuf* packet = *next = mbuf_of(send->handle);
      if (!kOnlyIpv4Senders && !route(*send)) [[unlikely]]
        return static_cast<std::size_t>(next - frames);
      const bool written = kOnlyIpv4Senders || !holds_ipv6(data_of(*packet))
                               ? write_over_request<Family::kIpv4, kOffload>(*send, stamp, mac, mtu)
                               : write_over_request<Family::kIpv6, kOffload>(*send, stamp, mac, mtu);
      if (!written) [[unlikely]]
        return static_cast<std::size_t>(next - frames);
      ++next;
    } while (++send != sends.end() && stamp.suits(*send));
  }
  return static_cast<std::size_t>(next - frames);
}

std::size_t FrameSender::frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const {
  const bool offload = queue_.checksum_offload;
  if (only_ipv4_senders_)
    return offload ? frame_in_place<true, true>(sends, frames) : frame_in_place<false, true>(sends, frames);
  return offload ? frame_in_place<true, false>(sends, frames) : frame_in_place<false, false>(sends, frames);
}

SendProgress FrameSender::send(std::span<const Send> sends, Time now) {
  Frames buffer;  // NOLINT(*-member-init): filled before each use
  std::size_t sent = held_.empty() ? 0 : offer_held();
  while (!sends.empty()) {
    if (const std::size_t count = frame_in_place(first_burst(sends), buffer.data()); count > 0) [[likely]] {
      sent += offer_or_hold(std::span{buffer}.first(count), false);
      sends = sends.subspan(count);
      continue;
    }
    if (!route(sends.front())) {
      sent += lose_unroutable(sends.front());
      sends = sends.subspan(1);
      continue;
    }
    if (fits_a_frame(sends.front())) continue;  // Another thread has just learnt its next hop.
    const auto fragments = fragment_reply(sends.front(), queue_.self, queue_.ip_ids,
                                          std::span{buffer}.first<config::kMaxFragments>());
    if (fragments.empty()) {
      // The pool is sized for every holder, so only a driver that hoards mbufs can cause this.
      free_requests(sends.subspan(1));
      return {sent, drop_held() + sends.size()};
    }
    sent += offer_or_hold(fragments, true);
    sends = sends.subspan(1);
  }
  if (held_.empty()) [[likely]]
    return {sent, 0};
  if (!refusing_since_) refusing_since_ = now;
  return {sent, now - *refusing_since_ < kPatience ? 0 : drop_held()};
}

void FrameSender::send_or_drop(std::span<const Send> sends) {
  Frames buffer;  // NOLINT(*-member-init): filled before each use
  for (bool has_room = held_.empty(); has_room && !sends.empty();) {
    std::size_t count = frame_in_place(first_burst(sends), buffer.data());
    if (count > 0) {
      has_room = offer_or_free(std::span{buffer}.first(count));
    } else {
      free_requests(sends.first(++count));
    }
    sends = sends.subspan(count);
  }
  free_requests(sends);
}

void FrameSender::send_ping_answer(rte_mbuf* frame) {
  if (held_.empty()) {
    offer_or_free({&frame, 1});
  } else {
    rte_pktmbuf_free(frame);
  }
}

bool FrameSender::send_discovery(rte_mbuf* frame) {
  if (!held_.empty() && frames_since_discovery_ < kFramesPerDiscovery) {
    rte_pktmbuf_free(frame);
    return false;
  }
  const bool taken = offer_or_free({&frame, 1});
  if (taken) frames_since_discovery_ = 0;
  return taken;
}

bool FrameSender::send_discovery(std::span<const std::byte> frame) {
  // The first and the last are sent by the main thread, whose cache would take hundreds from the pool.
  void* unused = nullptr;
  if (rte_mempool_generic_get(&queue_.frames, &unused, 1, nullptr) != 0) return false;
  rte_mbuf* packet = mbuf_of(unused);
  rte_pktmbuf_reset(packet);
  std::ranges::copy(frame, data_of(*packet));
  set_length(*packet, frame.size());
  packet->vlan_tci = queue_.self.network.vlan.value_or(0);
  return send_discovery(packet);
}

/// Cannot fail: the mbufs are our own, and their headroom is unused.
void FrameSender::restore_tags(std::span<rte_mbuf*> frames) const {
  if (!tagged_) [[likely]]
    return;
  for (rte_mbuf*& frame : frames) rte_vlan_insert(&frame);
}

std::size_t FrameSender::offer(std::span<rte_mbuf*> frames) {
  const std::size_t taken =
      rte_eth_tx_burst(queue_.port, queue_.index, frames.data(), static_cast<std::uint16_t>(frames.size()));
  frames_since_discovery_ += taken;
  if (taken > 0) refusing_since_.reset();
  return taken;
}

bool FrameSender::offer_or_free(std::span<rte_mbuf*> frames) {
  restore_tags(frames);
  const std::span<rte_mbuf*> refused = frames.subspan(offer(frames));
  for (rte_mbuf* frame : refused) rte_pktmbuf_free(frame);
  return refused.empty();
}

std::size_t FrameSender::offer_or_hold(std::span<rte_mbuf*> frames, bool one_reply) {
  restore_tags(frames);
  const std::size_t taken = held_.empty() ? offer(frames) : 0;
  for (std::size_t i = taken; i < frames.size(); ++i) {
    const bool ends_reply = !one_reply || i + 1 == frames.size();
    held_.push({frames[i], ends_reply});
    if (ends_reply) ++held_replies_;
  }
  return one_reply ? taken / frames.size() : taken;
}

std::size_t FrameSender::lose_unroutable(const Send& send) {
  rte_pktmbuf_free(mbuf_of(send.handle));
  ++unroutable_;
  if (held_.empty()) {
    count_as_lost(*send.account);
    return 1;
  }
  held_.push({nullptr, true, send.account});
  ++held_replies_;
  return 0;
}

std::size_t FrameSender::offer_held() {
  const std::size_t before = held_replies_;
  for (bool has_room = true; has_room && !held_.empty();) {
    if (held_.front().unroutable != nullptr) {
      count_as_lost(*held_.pop().unroutable);
      --held_replies_;
      continue;
    }
    Frames buffer{};
    std::size_t count = 0;
    for (; count < std::min(buffer.size(), held_.size()) && held_[count].frame != nullptr; ++count)
      buffer[count] = held_[count].frame;
    const std::size_t taken = offer(std::span{buffer}.first(count));
    for (std::size_t i = 0; i < taken; ++i) {
      if (held_.pop().ends_reply) --held_replies_;
    }
    has_room = taken == count;
  }
  return before - held_replies_;
}

std::size_t FrameSender::drop_held() {
  while (!held_.empty()) rte_pktmbuf_free(held_.pop().frame);
  return std::exchange(held_replies_, 0);
}

}  // namespace margay::nf
