#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstdint>

/// A length of time in 12 bits, so that the `margay` header has room for it. A code is a number of
/// microseconds in floating point: five bits of exponent, and seven of fraction. It is exact up to 255 us,
/// and within 1% beyond.
namespace margay::framing {

using Microseconds = std::chrono::microseconds;

inline constexpr unsigned kMostTimeCode = 0xFFF;

constexpr Microseconds time_of(unsigned code) {
  const unsigned exponent = code >> 7U;
  const std::int64_t fraction = code & 0x7FU;
  return Microseconds{exponent == 0 ? fraction : (128 + fraction) << (exponent - 1)};
}

/// Rounds down, but never to zero.
constexpr unsigned code_of(Microseconds time) {
  const auto count =
      static_cast<std::uint64_t>(std::clamp(time, Microseconds{1}, time_of(kMostTimeCode)).count());
  const auto shift = static_cast<unsigned>(std::bit_width(count >> 8U));
  return (shift << 7U) + static_cast<unsigned>(count >> shift);
}

/// Where a request's time went, on the DPU's clock.
struct Timing {
  bool operator==(const Timing&) const = default;

  Microseconds queued{};   ///< From its arrival until it was last given to a worker.
  Microseconds at_host{};  ///< From then until its reply had been read back.
};

}  // namespace margay::framing
