#pragma once

#include <margay/detail/abi.hpp>

#include <array>
#include <deque>

#include "model_runner/call.hpp"
#include "ring/layout.hpp"

namespace margay::runtime {

/// One worker's side of the ring protocol and of its mailbox. Unlike a resident worker, it opens all of its
/// batches at once, so that their calls can run together.
class RingWorker {
 public:
  /// `region_address` is where the host's pointers take the region to lie.
  RingWorker(std::byte* region, std::uint64_t region_address, const ring::WorkerLayout& rings,
             detail::Mailbox& mailbox)
      : region_{region}, region_address_{region_address}, rings_{rings}, mailbox_{mailbox} {}

  /// Obeys the host, or else adds the calls that have come to `waiting`. True if there was anything to do.
  bool poll(std::deque<Call>& waiting);
  [[nodiscard]] bool lent() const { return published_ != nullptr; }
  /// Null unless it is lent to a DPU that can ring one.
  [[nodiscard]] void* bell() const { return lent() ? bell_ : nullptr; }
  [[nodiscard]] std::uint64_t* done() const { return done_; }
  [[nodiscard]] bool exited() const { return detail::order_of(order_) == detail::Order::kExit; }

  /// Tells the host that the model is running one of its calls.
  void begin_run();
  /// Call it once the call has its result. The DPU is told of each batch that this completes.
  void end_call(const Call& call);

 private:
  struct OpenBatch {
    const ring::Result* results;
    std::uint32_t calls;
    std::uint32_t unfinished;
  };

  void obey(std::uint32_t order, std::deque<Call>& waiting);
  void park(std::deque<Call>& waiting);
  /// False if the DPU has broken the protocol.
  bool open_batch(std::deque<Call>& waiting);
  void publish_finished();
  void set_running(bool running);
  [[nodiscard]] std::uint64_t* translate(const void* counter) const;

  std::byte* region_;
  std::uint64_t region_address_;
  ring::WorkerLayout rings_;
  detail::Mailbox& mailbox_;

  std::uint32_t order_ = 0;
  std::uint32_t pulse_ = 0;
  std::uint64_t* published_ = nullptr;  ///< Null while parked.
  std::uint64_t* done_ = nullptr;
  void* bell_ = nullptr;
  // Counts of batches, which wrap.
  std::uint32_t opened_ = 0;
  std::uint32_t served_ = 0;
  std::uint32_t request_at_ = 0;
  std::uint32_t reply_at_ = 0;
  std::array<OpenBatch, ring::kBatchesPerWorker> batches_{};
};

}  // namespace margay::runtime
