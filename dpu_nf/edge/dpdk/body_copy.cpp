#include "edge/dpdk/body_copy.hpp"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

namespace margay::nf {
namespace {

using ring::kAlignment;

void store_past_cache(std::byte* to, NarrowLanes words) {
#ifdef __x86_64__
  _mm_stream_si128(reinterpret_cast<__m128i*>(to), std::bit_cast<__m128i>(words));
#else
  store(to, words);
#endif
}

/// What follows the body's last whole vector, and then zeros.
NarrowLanes padded_end(std::span<const std::byte> body) {
  __uint128_t end = 0;
  if (body.size() > kAlignment) [[likely]] {
    end = load<__uint128_t>(body.last<kAlignment>().data()) >> 8 * (kAlignment - body.size() % kAlignment);
  } else {
    for (std::size_t at = body.size(); at-- > 0;) end = end << 8U | std::to_integer<unsigned>(body[at]);
  }
  using Words [[gnu::vector_size(kAlignment)]] = std::uint64_t;
  return std::bit_cast<NarrowLanes>(
      Words{static_cast<std::uint64_t>(end), static_cast<std::uint64_t>(end >> 64U)});
}

}  // namespace

StreamingCopy::~StreamingCopy() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

std::uint32_t StreamingCopy::stream(std::span<const std::byte> body, std::byte* to) {
  const std::span<const std::byte> replies = replies_;
  const std::size_t fetched =
      std::exchange(fetched_, fetched_ + ring::aligned(static_cast<std::uint32_t>(body.size())));
  LaneSum<NarrowLanes> lanes;
  const auto put = [&](std::size_t at, NarrowLanes words) {
    store_past_cache(to + at, words);
    lanes.add(words);
  };
  std::size_t at = 0;
  for (; at + ring::kLineBytes <= body.size(); at += ring::kLineBytes) {
    if (fetched + at < replies.size()) __builtin_prefetch(&replies[fetched + at]);
    for (std::size_t i = 0; i < ring::kLineBytes; i += kAlignment)
      put(at + i, load<NarrowLanes>(&body[at + i]));
  }
  if (fetched + at < replies.size()) __builtin_prefetch(&replies[fetched + at]);
  for (; at + kAlignment <= body.size(); at += kAlignment) put(at, load<NarrowLanes>(&body[at]));
  // The padding is written too, since a line with a hole in it is slow to leave.
  if (at < body.size()) put(at, padded_end(body));
  return lanes.total();
}

}  // namespace margay::nf
