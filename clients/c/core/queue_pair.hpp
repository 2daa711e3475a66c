#pragma once

#include <rdma/rdma_cma.h>

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/destination.hpp"
#include "core/poller.hpp"
#include "verbs/handles.hpp"
#include "verbs/pieces.hpp"

namespace margay::client {

/// An RC queue pair that is connected to a service's `rdma_port`, and the buffers of its pieces. It knows
/// nothing of credits.
class QueuePair {
 public:
  /// The credits that its receives are enough for, and also how many of its SENDs may be unfinished. It takes
  /// 272 KiB of locked memory, so the usual limit of 8 MiB allows more than twenty.
  static constexpr std::uint16_t kDepth = 16;

  using PieceReceiver = std::function<void(std::span<const std::byte> piece)>;

  /// Throws a Failure unless the server accepts `hello` by `deadline`.
  QueuePair(const Destination& destination, const verbs::pieces::Hello& hello, Time deadline);
  QueuePair(const QueuePair&) = delete;
  QueuePair& operator=(const QueuePair&) = delete;
  ~QueuePair();

  /// The credits that the server's hello granted.
  [[nodiscard]] unsigned granted() const { return granted_; }

  [[nodiscard]] bool may_send() const { return !failure_ && posted_ - completed_ < kDepth; }
  /// Where to build the piece that `send` will take.
  [[nodiscard]] std::span<std::byte> next_piece() { return buffer(posted_ % kDepth); }
  void send(std::size_t bytes);
  [[nodiscard]] bool all_sent() const { return posted_ == completed_; }

  /// Takes every completion, passes on the pieces that came, and posts their receives again. Whatever
  /// completes later makes `watched` readable.
  void poll(const PieceReceiver& receiver);
  /// Learns from rdma_cm whether the server has disconnected.
  void check_for_end();
  /// Why it is of no more use, if so. Pieces that came before the end may still wait for `poll`.
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }
  [[nodiscard]] Watched watched() const;

 private:
  static constexpr unsigned kReceives = kDepth + verbs::pieces::kFreePieces;

  using Event = Owned<rdma_cm_event, rdma_ack_cm_event>;

  /// Those of the SENDs come first.
  std::span<std::byte> buffer(std::size_t index) {
    return std::span{memory_}.subspan(index * verbs::pieces::kBytes, verbs::pieces::kBytes);
  }
  ibv_sge element(std::size_t index, std::size_t bytes);

  void find_route(const Destination& destination, Time deadline);
  void make_queues();
  void connect(const verbs::pieces::Hello& hello, Time deadline);
  Event next_event();
  Event await(rdma_cm_event_type wanted, Time deadline);
  [[noreturn]] void report_rejection(const rdma_cm_event& event) const;

  void post_receive(std::size_t index);
  void ask_for_notice();
  void fail(std::string_view cause);

  std::string name_;
  // Each is destroyed before those that it rests on.
  Owned<rdma_event_channel, rdma_destroy_event_channel> events_;
  Owned<rdma_cm_id, rdma_destroy_id> id_;
  verbs::ProtectionDomain domain_;
  Owned<ibv_comp_channel, ibv_destroy_comp_channel> notices_;
  verbs::CompletionQueue completions_;
  std::vector<std::byte> memory_;
  verbs::MemoryRegion region_;
  verbs::QueuePair queues_;  ///< Not rdma_cm's own, whose path MTU could not be lowered.

  unsigned granted_ = 0;
  std::uint64_t posted_ = 0;
  std::uint64_t completed_ = 0;
  std::optional<std::string> failure_;
};

}  // namespace margay::client
