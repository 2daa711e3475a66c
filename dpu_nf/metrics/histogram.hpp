#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace margay::nf {

/// Counts values under the bounds 1, 2, 3, 4, 6, 8, 12, 16 and so on, so that an lcore finds a bucket
/// with two shifts. The last bucket has no bound.
struct Histogram {
  static constexpr std::size_t kBounds = 48;  // In microseconds, the last is 16.8 s.

  static constexpr std::uint64_t bound(std::size_t bucket) {
    return bucket < 2 ? bucket + 1 : std::uint64_t{3 + bucket % 2} << (bucket / 2 - 1);
  }

  static constexpr std::size_t bucket_of(std::uint64_t value) {
    if (value <= 2) return value / 2;
    const auto bits = static_cast<std::size_t>(std::bit_width(value - 1));
    return std::min(2 * (bits - 1) + ((value - 1) >> (bits - 2) & 1U), kBounds);
  }

  void observe(std::uint64_t value, std::uint64_t times = 1) {
    counts[bucket_of(value)] += times;
    sum += value * times;
  }

  void add(const Histogram& other) {
    for (std::size_t i = 0; i < counts.size(); ++i) counts[i] += other.counts[i];
    sum += other.sum;
  }

  std::uint64_t sum = 0;
  std::array<std::uint64_t, kBounds + 1> counts{};
};

}  // namespace margay::nf
