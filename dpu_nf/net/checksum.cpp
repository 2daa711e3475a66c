#include "net/checksum.hpp"

#include "ring/batch_writer.hpp"

#ifdef __x86_64__
#define MARGAY_WIDEST [[gnu::target_clones("avx2", "default")]]
#else
#define MARGAY_WIDEST
#endif

namespace margay::nf {
namespace {

/// One AVX2 register, or two of SSE's or NEON's.
using Lanes [[gnu::vector_size(Sum::kBlock)]] = std::uint32_t;

/// A lane's low halves are not summed apart: they are what the high halves leave of its wrapping total.
template <bool kCopy>
[[gnu::always_inline]] inline std::uint64_t run(const std::byte* from, std::size_t bytes, std::byte* to) {
  Lanes total{};
  Lanes high{};
  const auto take = [&](std::size_t at) {
    Lanes words;
    std::memcpy(&words, from + at, sizeof words);
    if constexpr (kCopy) std::memcpy(to + at, &words, sizeof words);
    total += words;
    high += words >> 16U;
  };
  std::size_t at = 0;
  for (; at + 2 * Sum::kBlock <= bytes; at += 2 * Sum::kBlock) {
    // Replies lie one after another, and were written by another core or by the NIC.
    if constexpr (kCopy) __builtin_prefetch(from + at + ring::kPrefetchBytes);
    take(at);
    take(at + Sum::kBlock);
  }
  if (at < bytes) take(at);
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
