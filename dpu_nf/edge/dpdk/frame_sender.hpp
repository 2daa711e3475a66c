#pragma once

#include <atomic>
#include <optional>

#include "config/packet_memory.hpp"
#include "edge/dpdk/frame.hpp"
#include "edge/dpdk/neighbourhood.hpp"
#include "fixed_queue.hpp"

struct rte_mbuf;
struct rte_mempool;

namespace margay::nf {

/// One queue pair of a started port.
struct PortQueue {
  std::uint16_t port;
  std::uint16_t index;
  Identity self;
  bool checksum_offload;
  std::atomic<std::uint16_t>& ip_ids;  ///< Numbers the fragmented replies of all the port's queues.
  Neighbourhood& neighbourhood;
  rte_mempool& frames;  ///< The queue's own.
};

/// Makes frames of sends, and gives them to a transmit queue. A port tells that its queue is full only by
/// refusing a frame, so replies that it refuses are held here, and offered again before any others.
class FrameSender {
 public:
  /// A port that takes nothing for this long is down or paused. What it refuses is then lost, until it takes
  /// a frame again.
  static constexpr Duration kPatience = std::chrono::milliseconds{100};

  explicit FrameSender(const PortQueue& queue)
      : queue_{queue}, tagged_{queue.self.network.vlan.has_value()} {}
  FrameSender(const FrameSender&) = delete;
  FrameSender& operator=(const FrameSender&) = delete;
  ~FrameSender() { drop_held(); }

  // As in Edge.
  [[nodiscard]] std::size_t room() const { return config::kHeldReplies - held_replies_; }
  SendProgress send(std::span<const Send> sends, Time now);
  void send_or_drop(std::span<const Send> sends);
  /// Sends the answer to a frame of that kind if it can leave at once. The asker tries again.
  void send_answer(rte_mbuf* frame, Frame kind);

 private:
  struct HeldFrame {
    rte_mbuf* frame = nullptr;
    bool ends_reply = false;
  };

  /// Writes sends over their requests, up to the first that outgrows a frame. Returns how many.
  [[nodiscard]] std::size_t frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const;
  template <bool kOffload>
  [[nodiscard]] std::size_t frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const;
  void restore_tags(std::span<rte_mbuf*> frames) const;
  /// Returns how many the port took, from the front.
  std::size_t offer(std::span<rte_mbuf*> frames);
  bool offer_or_free(std::span<rte_mbuf*> frames);
  // Each returns a count of replies: those that have left, or those that are lost.
  std::size_t offer_or_hold(std::span<rte_mbuf*> frames, bool one_reply);
  std::size_t offer_held();
  std::size_t drop_held();

  PortQueue queue_;
  bool tagged_;
  FixedQueue<HeldFrame> held_{std::size_t{config::kHeldReplies} * config::kMaxFragments};
  std::size_t held_replies_ = 0;
  std::size_t frames_since_arp_ = 0;
  std::optional<Time> refusing_since_;
};

}  // namespace margay::nf
