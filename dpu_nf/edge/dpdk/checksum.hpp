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
#ifdef __x86_64__
    asm("addq %1, %0; adcq $0, %0" : "+r"(sum_) : "rme"(word) : "cc");  // GCC makes three instructions of it.
#else
    const bool carry = __builtin_add_overflow(sum_, word, &sum_);
    sum_ += carry ? 1 : 0;
#endif
    return *this;
  }

  Sum& add(std::span<const std::byte> data) { return take<false>(data, nullptr); }
  /// Whether so many bytes are summed a word at a time, with no call.
  static bool goes_by_words(std::size_t bytes) { return bytes - kWord <= kMostInWords - kWord; }
  /// Copies the data too, in the same pass.
  Sum& add_and_copy(std::span<const std::byte> data, std::byte* to) { return take<true>(data, to); }

  /// Whether data that includes its checksum, and is not all zero, is intact.
  [[nodiscard]] bool sound() const { return sum_ % 0xFFFF == 0; }

  /// The same sum in fewer bits. Only zero folds to zero.
  [[nodiscard]] std::uint32_t halved() const {
    return static_cast<std::uint32_t>((sum_ + std::rotl(sum_, 32)) >> 32U);
  }
  [[nodiscard]] std::uint16_t folded() const { return static_cast<std::uint16_t>(folded_upwards() >> 16U); }
  /// That, as the upper half of a word whose lower half means nothing.
  [[nodiscard]] std::uint32_t folded_upwards() const {
    const std::uint32_t wide = halved();
    return wide + std::rotl(wide, 16);
  }
  [[nodiscard]] std::uint16_t checksum() const { return static_cast<std::uint16_t>(~folded()); }

  /// The bytes in a vector.
  static constexpr std::size_t kBlock = 32;

 private:
  static constexpr std::size_t kWord = 8;
  static constexpr std::size_t kMostInWords = 96;

  /// For whole blocks, of 128 KiB at most.
  static std::uint64_t sum_blocks(const std::byte* from, std::size_t bytes);
  static std::uint64_t copy_blocks(const std::byte* from, std::size_t bytes, std::byte* to);

  template <bool kCopy>
  [[gnu::always_inline]] Sum& take(std::span<const std::byte> data, std::byte* to) {
    if (goes_by_words(data.size())) [[likely]]
      return take_words<kCopy>(data, to);
    if (data.size() < kWord) {
      for (std::size_t at = 0; at < data.size(); ++at) add(move<kCopy, std::uint8_t>(data, at, to) << 8 * at);
      return *this;
    }
    // Blocks take all but the last 8 to 39 bytes.
    const std::size_t in_blocks = (data.size() - kWord) / kBlock * kBlock;
    add(kCopy ? copy_blocks(data.data(), in_blocks, to) : sum_blocks(data.data(), in_blocks));
    return take_words<kCopy, kBlock + kWord>(data.subspan(in_blocks), kCopy ? to + in_blocks : to);
  }

  /// For at least a word.
  template <bool kCopy, std::size_t kMost = kMostInWords>
  [[gnu::always_inline]] Sum& take_words(std::span<const std::byte> data, std::byte* to) {
    // The last word is loaded so that it ends with the data, and is shifted back to its place.
    add(move<kCopy, std::uint64_t>(data, data.size() - kWord, to) >> (0 - 8 * data.size()) % 64);
#pragma GCC unroll 16
    for (std::size_t at = 0; at < kMost - kWord; at += kWord) {
      if (data.size() <= at + kWord) break;
      add(move<kCopy, std::uint64_t>(data, at, to));
    }
    return *this;
  }

  template <bool kCopy, class Word>
  [[gnu::always_inline]] static std::uint64_t move(std::span<const std::byte> data, std::size_t at,
                                                   std::byte* to) {
    const auto word = load<Word>(data.data() + at);
    if constexpr (kCopy) store(to + at, word);
    return word;
  }

  std::uint64_t sum_ = 0;
};

}  // namespace margay::nf
