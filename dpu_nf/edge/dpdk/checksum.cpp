#include "edge/dpdk/checksum.hpp"

namespace margay::nf {
namespace {

template <class Lanes, bool kCopy>
[[gnu::always_inline]] inline std::uint64_t run(const std::byte* from, std::size_t bytes, std::byte* to) {
  constexpr std::size_t kPrefetchBytes = 1024;
  LaneSum<Lanes> lanes;
  const auto take_block = [&](std::size_t block) {
    for (std::size_t lane = 0; lane < Sum::kBlock; lane += sizeof(Lanes)) {
      Lanes words;
      std::memcpy(&words, from + block + lane, sizeof words);
      if constexpr (kCopy) std::memcpy(to + block + lane, &words, sizeof words);
      lanes.add(words);
    }
  };
  std::size_t at = 0;
  for (; at + 2 * Sum::kBlock <= bytes; at += 2 * Sum::kBlock) {
    // Replies lie one after another, and were written by another core or by the NIC.
    if constexpr (kCopy) __builtin_prefetch(from + at + kPrefetchBytes);
    take_block(at);
    take_block(at + Sum::kBlock);
  }
  if (at < bytes) take_block(at);
  return lanes.total();
}

#ifdef __x86_64__
using WideLanes [[gnu::vector_size(32)]] = std::uint32_t;

template <bool kCopy>
[[gnu::target("avx2")]] std::uint64_t run_wide(const std::byte* from, std::size_t bytes, std::byte* to) {
  return run<WideLanes, kCopy>(from, bytes, to);
}
#endif

template <bool kCopy>
std::uint64_t run_widest(const std::byte* from, std::size_t bytes, std::byte* to) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return run_wide<kCopy>(from, bytes, to);
#endif
  return run<Vector128, kCopy>(from, bytes, to);
}

}  // namespace

std::uint64_t Sum::sum_blocks(const std::byte* from, std::size_t bytes) {
  return run_widest<false>(from, bytes, nullptr);
}

std::uint64_t Sum::copy_blocks(const std::byte* from, std::size_t bytes, std::byte* to) {
  return run_widest<true>(from, bytes, to);
}

}  // namespace margay::nf
