#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <utility>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "ring/batch_writer.hpp"
#include "unaligned.hpp"

/// Two ways to copy a request's body to its aligned place in a ring. The link chooses between them.
namespace margay::nf {

/// How far ahead of a copy its ring is prefetched: enough to cover a miss in another core's cache.
inline constexpr std::uint32_t kPrefetchBytes = 4096;

/// Leaves the body in this core's cache, where its reader gets it soonest.
struct CachedCopy {
  /// Admission claims a line for each request, which is enough only for the smallest.
  [[gnu::always_inline]] static void claim_ahead(std::size_t bytes, std::byte* to) {
    if (bytes <= std::size_t{2} * ring::kAlignment) return;
    for (std::size_t at = 0; at < bytes; at += ring::kLineBytes)
      __builtin_prefetch(to + at + kPrefetchBytes, 1);
  }

  [[gnu::always_inline]] void operator()(std::span<const std::byte> body, std::byte* to) const {
    using ring::kAlignment;
    // For the bodies of the smallest frames, a call would cost more than the copy.
    if (body.size() >= kAlignment && body.size() <= std::size_t{2} * kAlignment) [[likely]] {
      std::memcpy(to, body.data(), kAlignment);
      std::memcpy(to + body.size() - kAlignment, body.last<kAlignment>().data(), kAlignment);
    } else if (!body.empty()) {
      claim_ahead(body.size(), to);
      std::memcpy(to, body.data(), body.size());
    }
  }
};

/// Writes past the cache, so that it need not first take each line back from the worker that last read it.
/// While the stores drain, it fetches a line of `replies` for each line that it writes.
class StreamingCopy {
 public:
#ifdef __x86_64__
  static constexpr bool kAvailable = true;
#else
  static constexpr bool kAvailable = false;
#endif
  /// Below this many bytes in a batch, the fence at the end costs more than streaming saves.
  static constexpr std::size_t kLeastBytes = 16384;

  explicit StreamingCopy(std::span<const std::byte> replies) : replies_{replies} {}
  StreamingCopy(const StreamingCopy&) = delete;
  StreamingCopy& operator=(const StreamingCopy&) = delete;
  /// A release store does not order these stores, so this must end before the batch is published.
  ~StreamingCopy() {
#ifdef __x86_64__
    _mm_sfence();
#endif
  }

  void operator()(std::span<const std::byte> body, std::byte* to) { read_along<NoReader>(body, to); }

  /// The same, and shows each vector to a Reader, whose work the slow stores hide. The last is padded with
  /// zeros. Inlined, this would keep the reader in memory, behind those stores.
  template <class Reader>
  [[gnu::noinline]] auto read_along(std::span<const std::byte> body, std::byte* to)
      -> decltype(Reader{}.total()) {
    using ring::kAlignment;
    const std::span<const std::byte> replies = replies_;
    const std::size_t fetched =
        std::exchange(fetched_, fetched_ + ring::aligned(static_cast<std::uint32_t>(body.size())));
    Reader reader;
    const auto put = [&](std::size_t at, Vector128 words) {
      store_past_cache(to + at, words);
      reader.add(words);
    };
    std::size_t at = 0;
    for (; at + ring::kLineBytes <= body.size(); at += ring::kLineBytes) {
      if (fetched + at < replies.size()) __builtin_prefetch(&replies[fetched + at]);
      for (std::size_t i = 0; i < ring::kLineBytes; i += kAlignment)
        put(at + i, load<Vector128>(&body[at + i]));
    }
    if (fetched + at < replies.size()) __builtin_prefetch(&replies[fetched + at]);
    for (; at + kAlignment <= body.size(); at += kAlignment) put(at, load<Vector128>(&body[at]));
    // The padding is written too, since a line with a hole in it is slow to leave.
    if (at < body.size()) put(at, padded_end(body));
    return reader.total();
  }

 private:
  struct NoReader {
    void add(Vector128 /*words*/) {}
    void total() const {}
  };

  static void store_past_cache(std::byte* to, Vector128 words) {
#ifdef __x86_64__
    _mm_stream_si128(reinterpret_cast<__m128i*>(to), std::bit_cast<__m128i>(words));
#else
    store(to, words);
#endif
  }

  /// What follows the body's last whole vector, and then zeros.
  [[gnu::always_inline]] static Vector128 padded_end(std::span<const std::byte> body) {
    using ring::kAlignment;
    __uint128_t end = 0;
    if (body.size() > kAlignment) [[likely]] {
      end = load<__uint128_t>(body.last<kAlignment>().data()) >> 8 * (kAlignment - body.size() % kAlignment);
    } else {
      for (std::size_t at = body.size(); at-- > 0;) end = end << 8U | std::to_integer<unsigned>(body[at]);
    }
    using Words [[gnu::vector_size(kAlignment)]] = std::uint64_t;
    return std::bit_cast<Vector128>(
        Words{static_cast<std::uint64_t>(end), static_cast<std::uint64_t>(end >> 64U)});
  }

  std::span<const std::byte> replies_;
  std::size_t fetched_ = 0;
};

}  // namespace margay::nf
