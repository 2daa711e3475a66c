#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>

#include "unaligned.hpp"

/// The Internet checksum (RFC 1071). DPDK's cannot copy as it sums, and takes two bytes at a time.
namespace margay::nf {

/// Sums the 16-bit words of vectors, of 128 KiB in all at most. A lane's low halves are not summed apart:
/// they are what the high halves leave of its wrapping total.
template <class Lanes>
class LaneSum {
 public:
  [[gnu::always_inline]] void add(const Lanes& words) {
    whole_ += words;
    high_ += words >> 16U;
  }

  [[nodiscard, gnu::always_inline]] std::uint32_t total() const {
    const Lanes sums = whole_ - (high_ << 16U) + high_;
    std::uint32_t sum = 0;
    for (unsigned lane = 0; lane < sizeof sums / sizeof sum; ++lane) sum += sums[lane];
    return sum;
  }

 private:
  Lanes whole_{};
  Lanes high_{};
};

/// A ones' complement sum of words as they lie in memory. Each must start at an even offset.
class Sum {
 public:
  Sum() = default;
  explicit Sum(std::uint64_t word) : sum_{word} {}

  Sum& add(std::uint64_t word) {
    const bool carry = __builtin_add_overflow(sum_, word, &sum_);
    sum_ += carry ? 1 : 0;
    return *this;
  }

  Sum& add(std::span<const std::byte> data) { return take<false>(data, nullptr); }
  /// Copies the data too, in the same pass.
  Sum& add_and_copy(std::span<const std::byte> data, std::byte* to) { return take<true>(data, to); }

  /// Whether data that includes its checksum, and is not all zero, is intact.
  [[nodiscard]] bool sound() const { return sum_ % 0xFFFF == 0; }

  /// The same sum in fewer bits. Only zero folds to zero.
  [[nodiscard]] std::uint32_t halved() const {
    return static_cast<std::uint32_t>((sum_ + std::rotl(sum_, 32)) >> 32U);
  }
  [[nodiscard]] std::uint16_t folded() const {
    const std::uint32_t wide = halved();
    return static_cast<std::uint16_t>((wide + std::rotl(wide, 16)) >> 16U);
  }
  [[nodiscard]] std::uint16_t checksum() const { return static_cast<std::uint16_t>(~folded()); }

  /// The bytes in a vector.
  static constexpr std::size_t kBlock = 32;

 private:
  /// For whole blocks, of 128 KiB at most.
  static std::uint64_t sum_blocks(const std::byte* from, std::size_t bytes);
  static std::uint64_t copy_blocks(const std::byte* from, std::size_t bytes, std::byte* to);

  template <bool kCopy>
  [[gnu::always_inline]] Sum& take(std::span<const std::byte> data, std::byte* to) {
    const std::byte* from = data.data();
    const std::size_t bytes = data.size();
    const auto word_at = [&](std::size_t at, auto word) -> std::uint64_t {
      word = load<decltype(word)>(from + at);
      if constexpr (kCopy) store(to + at, word);
      return word;
    };
    if (bytes < 16) [[unlikely]] {
      std::size_t at = 0;
      if (bytes >= 8) add(word_at(std::exchange(at, 8), std::uint64_t{}));
      for (; at < bytes; ++at) add(word_at(at, std::uint8_t{}) << 8 * (at % 8));
      return *this;
    }
    const auto add_pair = [&](std::size_t at) {
      add(word_at(at, std::uint64_t{})).add(word_at(at + 8, std::uint64_t{}));
    };
    std::size_t at = 0;
    if (bytes <= kBlock) [[likely]] {
      add_pair(std::exchange(at, 16));
    } else {
      if (bytes > 2 * kBlock) {
        at = bytes / kBlock * kBlock;
        add(kCopy ? copy_blocks(from, at, to) : sum_blocks(from, at));
      }
      for (; at + 16 < bytes; at += 16) add_pair(at);
    }
    // The last 16 bytes, less those that are summed already. At an odd offset, their sum has its bytes
    // swapped.
    const std::byte* mask = kZerosThenOnes.data() + (bytes - at);
    const Sum last = Sum{word_at(bytes - 16, std::uint64_t{}) & load<std::uint64_t>(mask)}.add(
        word_at(bytes - 8, std::uint64_t{}) & load<std::uint64_t>(mask + 8));
    return add(std::rotl(last.sum_, static_cast<int>(8 * bytes)));
  }

  static constexpr auto kZerosThenOnes =
      std::bit_cast<std::array<std::byte, 32>>(std::array<std::int64_t, 4>{0, 0, -1, -1});

  std::uint64_t sum_ = 0;
};

}  // namespace margay::nf
