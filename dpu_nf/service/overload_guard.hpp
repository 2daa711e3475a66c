#pragma once

#include <algorithm>
#include <utility>

#include "metrics/ledger.hpp"
#include "ring/format.hpp"

namespace margay::nf {

/// Keeps a service's goodput up when more comes than it can answer within its `timeout`.
///
/// A burst may use the whole timeout. But in a queue that never drains, every request would reach a worker
/// just too late. So once a request times out while others wait, the guard is up: a request may queue for an
/// eighth of the timeout, and a worker holds only what it gets through in half.
class OverloadGuard {
 public:
  static constexpr unsigned kNoLimit = ring::kMaxBatch * ring::kBatchesPerWorker;

  explicit OverloadGuard(Duration timeout) : timeout_{timeout} {}

  [[nodiscard]] bool up() const { return up_; }

  /// Raises the guard, or lowers it once a whole timeout has passed with no request turned away.
  void review(const ServiceLedger& ledger, bool requests_wait, Time now) {
    const bool timed_out = grew(timed_out_, ledger.dropped[Drop::kTimedOut]);
    const bool busy = grew(busy_, ledger.dropped[Drop::kBusy]);
    if ((timed_out && requests_wait) || (busy && up_)) up_until_ = now + timeout_;
    up_ = now < up_until_;
  }

  [[nodiscard]] Duration longest_wait() const { return timeout_ / 8; }

  /// The most requests, up to `max_batch`, for the next batch of a worker that holds `held`.
  [[nodiscard]] unsigned batch_limit(unsigned max_batch, unsigned held, unsigned allowance) const {
    if (up_) {
      // Behind another batch, only a whole one: a GPU takes as long over a part.
      const unsigned whole = std::min(max_batch, allowance);
      return held + whole <= allowance ? whole : 0;
    }
    // Even in a burst, what a worker cannot reach within the timeout would only hold up later requests.
    return held == 0 ? max_batch : std::min(max_batch, std::max(2 * allowance, held) - held);
  }

  /// What a worker gets through in half the timeout, if it took `time` to get through `requests`.
  [[nodiscard]] unsigned allowance(unsigned requests, Duration time) const {
    if (time * (2 * kNoLimit) <= timeout_) return kNoLimit;  // Spares the divisions.
    const Duration each = std::max(time / requests, Duration{1});
    return static_cast<unsigned>(std::clamp<Duration::rep>(timeout_ / 2 / each, 1, kNoLimit));
  }

 private:
  static bool grew(std::uint64_t& seen, std::uint64_t count) { return std::exchange(seen, count) != count; }

  Duration timeout_;
  Time up_until_;
  std::uint64_t timed_out_ = 0;
  std::uint64_t busy_ = 0;
  bool up_ = false;
};

}  // namespace margay::nf
