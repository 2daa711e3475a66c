#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

/// Words as they lie in memory, at any alignment.
namespace margay::nf {

static_assert(std::endian::native == std::endian::little);

/// A register of SSE's or NEON's. GCC keeps a vector that is too wide for its target in memory.
using Vector128 [[gnu::vector_size(16)]] = std::uint32_t;

template <class Word>
Word load(const std::byte* at) {
  Word word;  // NOLINT(*-member-init): the copy fills it
  std::memcpy(&word, at, sizeof word);
  return word;
}

template <class Word>
void store(std::byte* at, Word word) {
  std::memcpy(at, &word, sizeof word);
}

}  // namespace margay::nf
