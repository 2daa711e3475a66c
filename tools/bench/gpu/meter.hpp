#pragma once

#include <bit>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <numeric>
#include <thread>
#include <vector>

#include "base/clock.hpp"

/// How margay and its peers are timed alike.
namespace margay::bench {

struct Timing {
  Duration length;    ///< Of the part that counts.
  Duration patience;  ///< For all the rest: starting, warming up, late replies and stopping.

  /// A tenth of a second, or less before a shorter run.
  [[nodiscard]] Duration warm_up() const {
    return std::min<Duration>(length, std::chrono::milliseconds{100});
  }
};

struct Figures {
  double requests_per_second;
  double median_us;
  double p99_us;
};

/// Counts every round trip of a run, however long, by its time rounded up by at most 0.2%.
class Meter {
 public:
  void count(Duration round_trip) {
    ++counts_[std::bit_cast<std::uint32_t>(Microseconds{round_trip}.count()) >> kDroppedBits];
  }

  void add(const Meter& other) {
    for (std::size_t i = 0; i < counts_.size(); ++i) counts_[i] += other.counts_[i];
  }

  /// Something must have been counted.
  [[nodiscard]] Figures figures(Duration elapsed) const {
    const std::uint64_t total = std::accumulate(counts_.begin(), counts_.end(), std::uint64_t{0});
    return {static_cast<double>(total) / seconds(elapsed), time_at(total / 2), time_at(total * 99 / 100)};
  }

 private:
  /// A float's leading bits are its bucket, since positive floats sort as their bits do.
  using Microseconds = std::chrono::duration<float, std::micro>;
  static constexpr unsigned kDroppedBits = 14;

  [[nodiscard]] double time_at(std::uint64_t rank) const {
    std::uint32_t bucket = 0;
    for (std::uint64_t seen = 0; seen <= rank; ++bucket) seen += counts_.at(bucket);
    return std::bit_cast<float>(bucket << kDroppedBits);
  }

  std::vector<std::uint64_t> counts_ = std::vector<std::uint64_t>(std::size_t{1} << (31 - kDroppedBits));
};

/// The deadline of every wait in a run, CUDA's own among them, at no cost to the timed loop. It ends the
/// process, since nothing can be freed behind a kernel that does not return.
class Watchdog {
 public:
  explicit Watchdog(const Timing& timing)
      : thread_{[limit = timing.length + timing.patience](const std::stop_token& stop) {
          std::mutex mutex;
          std::unique_lock lock{mutex};
          std::condition_variable_any{}.wait_for(lock, stop, limit, [] { return false; });
          if (stop.stop_requested()) return;
          static_cast<void>(
              std::fprintf(stderr, "the run stalled: it had not ended after %g s\n", seconds(limit)));
          std::_Exit(EXIT_FAILURE);
        }} {}

 private:
  std::jthread thread_;
};

}  // namespace margay::bench
