#include "net/checksum.hpp"

#ifdef __x86_64__
#define MARGAY_WIDEST [[gnu::target_clones("avx2", "default")]]
#else
#define MARGAY_WIDEST
#endif

namespace margay::nf {
namespace {

/// One AVX2 register, or two of SSE's or NEON's.
using Lanes [[gnu::vector_size(32)]] = std::uint32_t;

/// A lane's low halves are not summed apart: they are what the high halves leave of its wrapping total.
template <bool kCopy>
[[gnu::always_inline]] inline std::uint64_t run(const std::byte* from, std::size_t bytes, std::byte* to) {
  Lanes total{};
  Lanes high{};
  for (std::size_t block = 0; block < bytes; block += Sum::kBlock) {
    for (std::size_t at = block; at != block + Sum::kBlock; at += sizeof(Lanes)) {
      Lanes words;
      std::memcpy(&words, from + at, sizeof words);
      if constexpr (kCopy) std::memcpy(to + at, &words, sizeof words);
      total += words;
      high += words >> 16U;
    }
  }
  const Lanes sums = total - (high << 16U) + high;
  std::uint32_t sum = 0;
  for (unsigned lane = 0; lane < sizeof(Lanes) / sizeof sum; ++lane) sum += sums[lane];
  return sum;
}

MARGAY_WIDEST std::uint64_t summing(const std::byte* from, std::size_t bytes) {
  return run<false>(from, bytes, nullptr);
}

MARGAY_WIDEST std::uint64_t copying(const std::byte* from, std::size_t bytes, std::byte* to) {
  return run<true>(from, bytes, to);
}

}  // namespace

std::uint64_t Sum::sum_blocks(const std::byte* from, std::size_t bytes) { return summing(from, bytes); }

std::uint64_t Sum::copy_blocks(const std::byte* from, std::size_t bytes, std::byte* to) {
  return copying(from, bytes, to);
}

}  // namespace margay::nf
