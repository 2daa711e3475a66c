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
constexpr std::size_t kFramesPerArp = 16;
using Frames = std::array<rte_mbuf*, kSendBurst>;

std::span<const Send> first_burst(std::span<const Send> sends) {
  return sends.first(std::min(kSendBurst, sends.size()));
}

void free_requests(std::span<const Send> sends) {
  for (const Send& send : sends) rte_pktmbuf_free(mbuf_of(send.handle));
}

}  // namespace

template <bool kOffload>
std::size_t FrameSender::frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const {
  const std::size_t frame_payload = queue_.self.network.mtu - kIpBytes - kUdpBytes;
  for (const Send& send : sends) {
    rte_prefetch0(send.handle);
    prefetch_frame(mbuf_of(send.handle));
  }
  rte_mbuf** next = frames;
  for (const Send& send : sends) {
    if (send.size() > frame_payload) [[unlikely]]
      break;
    rte_mbuf* packet = *next++ = mbuf_of(send.handle);
    if (packet->nb_segs > 1) [[unlikely]]
      cut_chain(*packet);
    set_length(*packet, write_reply(data_of(*packet), send, queue_.self, kOffload));
    if constexpr (kOffload) {
      packet->ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM;
      packet->tx_offload = rte_mbuf_tx_offload(kEthernetBytes, kIpBytes, kUdpBytes, 0, 0, 0, 0);
    }
  }
  return static_cast<std::size_t>(next - frames);
}

std::size_t FrameSender::frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const {
  return queue_.checksum_offload ? frame_in_place<true>(sends, frames) : frame_in_place<false>(sends, frames);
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
    const auto fragments =
        fragment_reply(sends.front(), queue_.self, queue_.ip_ids.fetch_add(1, std::memory_order_relaxed),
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
    const std::size_t count = frame_in_place(first_burst(sends), buffer.data());
    has_room = count > 0 && offer_or_free(std::span{buffer}.first(count));
    sends = sends.subspan(count);
  }
  free_requests(sends);
}

void FrameSender::send_answer(rte_mbuf* frame, Frame kind) {
  // Without ARP no more requests would come, so it gets a small share even of a full port.
  if (held_.empty() || (kind == Frame::kArp && frames_since_arp_ >= kFramesPerArp)) {
    if (offer_or_free({&frame, 1}) && kind == Frame::kArp) frames_since_arp_ = 0;
  } else {
    rte_pktmbuf_free(frame);
  }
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
  frames_since_arp_ += taken;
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

std::size_t FrameSender::offer_held() {
  const std::size_t before = held_replies_;
  for (bool has_room = true; has_room && !held_.empty();) {
    Frames buffer{};
    const std::size_t count = std::min(buffer.size(), held_.size());
    for (std::size_t i = 0; i < count; ++i) buffer[i] = held_[i].frame;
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
