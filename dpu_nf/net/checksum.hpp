#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

/// The Internet checksum (RFC 1071). DPDK's cannot copy as it sums, and takes two bytes at a time.
namespace margay::nf {

static_assert(std::endian::native == std::endian::little);

template <class Word>
Word load(const std::byte* at) {
  Word word;
  std::memcpy(&word, at, sizeof word);
  return word;
}

template <class Word>
void store(std::byte* at, Word word) {
  std::memcpy(at, &word, sizeof word);
}

/// A ones' complement sum of words as they lie in memory. Each must start at an even offset.
class Sum {
 public:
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

  [[nodiscard]] std::uint16_t folded() const {
    const auto wide = static_cast<std::uint32_t>((sum_ + std::rotl(sum_, 32)) >> 32U);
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
    if (bytes < 8) [[unlikely]] {
      for (std::size_t at = 0; at < bytes; ++at) add(word_at(at, std::uint8_t{}) << 8 * at);
      return *this;
    }
    std::size_t at = bytes < 2 * kBlock ? 0 : bytes / kBlock * kBlock;
    if (at > 0) add(kCopy ? copy_blocks(from, at, to) : sum_blocks(from, at));
    for (; at + 8 <= bytes; at += 8) add(word_at(at, std::uint64_t{}));
    // The last word overlaps the one before, whose bytes the shift drops.
    if (at < bytes) add(word_at(bytes - 8, std::uint64_t{}) >> 8 * (at + 8 - bytes));
    return *this;
  }

  std::uint64_t sum_ = 0;
};

}  // namespace margay::nf
