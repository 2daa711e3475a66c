#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "base/clock.hpp"

namespace margay::load {

/// Any number of times in bounded memory. Each power of two has 128 buckets, so a percentile is within 0.4%.
class Histogram {
 public:
  void add(Duration time) {
    const auto value = static_cast<std::uint64_t>(std::max<Duration::rep>(time.count(), 0));
    const auto shift = static_cast<std::size_t>(std::bit_width(value / (2 * kSteps)));
    const std::size_t bucket = shift * kSteps + (value >> shift);
    if (bucket >= buckets_.size()) buckets_.resize(bucket + 1);
    ++buckets_[bucket];
    ++count_;
    sum_ += seconds(time);
    min_ = std::min(min_, time);
    max_ = std::max(max_, time);
  }

  [[nodiscard]] std::uint64_t count() const { return count_; }
  [[nodiscard]] Duration min() const { return min_; }
  [[nodiscard]] Duration max() const { return max_; }
  [[nodiscard]] Duration mean() const {
    return Duration{std::llround(sum_ * 1e9 / static_cast<double>(count_))};
  }

  /// By nearest rank; zero if empty.
  [[nodiscard]] Duration percentile(double percent) const {
    // The allowance keeps a rank that is a whole number from being rounded past it.
    const double rank = percent / 100 * static_cast<double>(count_) - 1e-6;
    std::uint64_t seen = 0;
    for (std::size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      seen += buckets_[bucket];
      if (static_cast<double>(seen) < rank) continue;
      const std::size_t shift = std::max<std::size_t>(bucket / kSteps, 1) - 1;
      const std::uint64_t middle = ((bucket - shift * kSteps) << shift) + (std::uint64_t{1} << shift) / 2;
      return std::clamp(Duration{static_cast<Duration::rep>(middle)}, min_, max_);
    }
    return {};
  }

 private:
  static constexpr std::size_t kSteps = 128;

  std::vector<std::uint64_t> buckets_;
  std::uint64_t count_ = 0;
  double sum_ = 0;
  Duration min_ = Duration::max();
  Duration max_{};
};

}  // namespace margay::load
