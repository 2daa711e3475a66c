#pragma once

#include <atomic>
#include <optional>

#include "config/packet_memory.hpp"
#include "edge/dpdk/collectors.hpp"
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
  std::atomic<std::uint16_t>& ip_ids;  ///< Numbers the fragmented IPv4 replies of all the port's queues.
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

  FrameSender(const config::Config& config, const PortQueue& queue, const Interface& self);
  FrameSender(const FrameSender&) = delete;
  FrameSender& operator=(const FrameSender&) = delete;
  ~FrameSender() { drop_held(); }

  // As in Edge.
  [[nodiscard]] std::size_t room() const { return config::kHeldReplies - held_replies_; }
  SendProgress send(std::span<const Send> sends, Time now);
  void send_or_drop(std::span<const Send> sends);
  /// Sends it if it can leave at once without delaying a reply. The asker tries again.
  void send_ping_answer(rte_mbuf* frame);
  /// Sends a frame of ARP, neighbour discovery, IGMP or MLD if it can leave at once. Without those no more
  /// requests would come, so they get a small share even of a full port.
  bool send_discovery(rte_mbuf* frame);
  bool send_discovery(std::span<const std::byte> frame);
  /// How many replies, since the last call, were for a collector whose next hop was unknown.
  std::size_t take_unroutable() { return std::exchange(unroutable_, 0); }

 private:
  struct HeldFrame {
    rte_mbuf* frame = nullptr;
    bool ends_reply = false;
    /// In place of a frame: a reply that is lost, and waits only to be counted in its turn.
    ServiceLedger* unroutable = nullptr;
  };

  /// Writes sends over their requests, up to the first that outgrows a frame or is unroutable. Returns how
  /// many.
  [[nodiscard]] std::size_t frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const;
  template <bool kOffload, bool kOnlyIpv4Senders>
  [[nodiscard]] std::size_t frame_in_place(std::span<const Send> sends, rte_mbuf** frames) const;
  /// Makes the request of a send to a collector look as if it came from there. False if it is unroutable.
  [[nodiscard]] bool route(const Send& send) const;
  [[nodiscard]] bool fits_a_frame(const Send& send) const;
  void restore_tags(std::span<rte_mbuf*> frames) const;
  /// Returns how many the port took, from the front.
  std::size_t offer(std::span<rte_mbuf*> frames);
  bool offer_or_free(std::span<rte_mbuf*> frames);
  // Each returns a count of replies: those that have left, or those that are lost.
  std::size_t offer_or_hold(std::span<rte_mbuf*> frames, bool one_reply);
  std::size_t lose_unroutable(const Send& send);
  std::size_t offer_held();
  std::size_t drop_held();

  PortQueue queue_;
  Collectors collectors_;
  bool tagged_;
  bool only_ipv4_senders_;  ///< Whether every reply goes back to its sender, over IPv4.
  FixedQueue<HeldFrame> held_{std::size_t{config::kHeldReplies} * config::kMaxFragments};
  std::size_t held_replies_ = 0;
  std::size_t frames_since_discovery_ = 0;
  std::size_t unroutable_ = 0;
  std::optional<Time> refusing_since_;
};

}  // namespace margay::nf
