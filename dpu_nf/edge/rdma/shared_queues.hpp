#pragma once

#include <vector>

#include "base/mapping.hpp"
#include "verbs/handles.hpp"
#include "verbs/pieces.hpp"

namespace margay::nf {

/// What one group's RDMA clients share on one device: a receive queue, a completion queue, and the buffers of
/// their pieces. Its protection domain holds no other memory, and none that a client may name. Once it is
/// made, only its group uses it, but to create queue pairs.
class SharedQueues {
 public:
  static constexpr unsigned kReceives = 256;
  static constexpr unsigned kSends = 128;
  /// The most sends of one queue pair.
  static constexpr unsigned kSendsEach = 8;

  explicit SharedQueues(ibv_context& device);

  [[nodiscard]] verbs::QueuePair make_queue_pair() const;
  [[nodiscard]] std::span<const ibv_wc> poll(std::span<ibv_wc> completions) const;

  /// A work request's id is its buffer's number. A failed completion has no opcode to tell the two apart.
  [[nodiscard]] static bool is_receive(const ibv_wc& completion) { return completion.wr_id < kReceives; }
  [[nodiscard]] std::span<const std::byte> piece_of(const ibv_wc& completion) const {
    return {buffer(completion.wr_id), completion.byte_len};
  }
  /// Makes the completion's buffer ready for its next use.
  void recycle(const ibv_wc& completion);

  /// The buffer of the next send, or null.
  [[nodiscard]] std::byte* send_buffer() const {
    return unused_sends_.empty() ? nullptr : buffer(unused_sends_.back());
  }
  [[nodiscard]] std::size_t unused_sends() const { return unused_sends_.size(); }
  bool send(ibv_qp& queue_pair, std::size_t bytes);

  /// Call it every few seconds.
  void recover_lost_receives();

 private:
  [[nodiscard]] std::byte* buffer(std::uint64_t number) const {
    return memory_.data() + number * verbs::pieces::kBytes;
  }
  void post_receive(std::uint64_t number);

  Mapping memory_;
  verbs::ProtectionDomain domain_;
  verbs::MemoryRegion region_;
  verbs::CompletionQueue completions_;
  Owned<ibv_srq, ibv_destroy_srq> receives_;
  std::vector<std::uint64_t> unused_sends_;

  // Receives are taken in the order of posting, which their serial numbers give.
  bool loses_receives_;
  std::vector<std::uint64_t> serials_ = std::vector<std::uint64_t>(kReceives);
  std::uint64_t posted_ = 0;
  std::uint64_t newest_completed_ = 0;
  std::uint64_t overdue_below_ = 0;
};

}  // namespace margay::nf
