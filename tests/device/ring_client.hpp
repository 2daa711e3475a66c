#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "ring/batch_writer.hpp"

namespace margay::testing {

struct DeviceRequest {
  std::string body;
  std::uint64_t flow = 1;
  // For a kernel with peers, ticks or origins.
  ring::Envelope envelope{};
  std::string answer{};
};

struct DeviceAnswer {
  ring::Outcome outcome;
  std::string body;
  bool is_question = false;

  bool operator==(const DeviceAnswer&) const = default;
};

/// The DPU's end of one worker's rings, a step at a time, so that a test can stop between any two.
class RingClient {
 public:
  /// The worker's counters lie at `counters`, a cache line apart.
  RingClient(std::byte* region, const ring::WorkerLayout& layout, std::byte* counters)
      : region_{region}, layout_{layout}, counters_{counters} {}

  /// Forgets all batches, as a new connection does.
  void reset() { *this = {region_, layout_, counters_}; }

  /// Writes a batch, and returns where. Null if the worker has its fill of batches, or the rings lack room.
  std::byte* stage(const std::vector<DeviceRequest>& requests);
  /// Announces all that is staged.
  void publish() { published() = ring::Counter::of(staged_).word; }
  /// Whether the worker has finished the oldest batch that is not yet collected.
  [[nodiscard]] bool has_answers() const;
  std::vector<DeviceAnswer> collect();

  [[nodiscard]] std::size_t in_flight() const { return batches_.size(); }
  [[nodiscard]] std::uint32_t next_sequence() const { return staged_ + 1; }
  [[nodiscard]] unsigned wraps() const { return wraps_; }
  [[nodiscard]] const ring::WorkerLayout& layout() const { return layout_; }
  [[nodiscard]] std::uint64_t& published() const { return *reinterpret_cast<std::uint64_t*>(counters_); }
  [[nodiscard]] std::uint64_t& done() const {
    return *reinterpret_cast<std::uint64_t*>(counters_ + ring::kCacheLine);
  }

 private:
  struct Batch {
    ring::BatchHeader header{};
    std::uint32_t request_at = 0;
    std::uint32_t reply_at = 0;
    std::vector<ring::Ticket> tickets;
  };

  std::byte* region_;
  ring::WorkerLayout layout_;
  std::byte* counters_;
  std::deque<Batch> batches_;
  std::uint32_t staged_ = ring::kFirstCount;
  std::uint32_t request_at_ = 0;
  std::uint32_t reply_at_ = 0;
  unsigned wraps_ = 0;
};

}  // namespace margay::testing
