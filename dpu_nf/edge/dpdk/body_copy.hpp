#pragma once

#include <cstring>
#include <span>

#include "edge/dpdk/checksum.hpp"
#include "service/request.hpp"

/// Two ways to copy a request's body to its aligned place in a ring. Each says whether the request is
/// `intact`.
namespace margay::nf {

/// Leaves the body in this core's cache, where its reader gets it soonest.
struct CachedCopy {
  [[gnu::always_inline]] bool operator()(const Request& request, std::span<const std::byte> body,
                                         std::byte* to) const {
    using ring::kAlignment;
    // For the bodies of the smallest frames, a call would cost more than the copy.
    if (body.size() >= kAlignment && body.size() <= std::size_t{2} * kAlignment) [[likely]] {
      std::memcpy(to, body.data(), kAlignment);
      std::memcpy(to + body.size() - kAlignment, body.last<kAlignment>().data(), kAlignment);
    } else if (!body.empty()) {
      for (std::size_t at = 0; at < body.size(); at += ring::kLineBytes) {
        __builtin_prefetch(to + at + ring::kPrefetchBytes, 1);
      }
      std::memcpy(to, body.data(), body.size());
    }
    return intact(request.datagram, request.header_sum);
  }
};

/// Writes past the cache, so that it need not first take each line back from the worker that last read it.
/// While the stores drain, it sums the body, and fetches a line of `replies` for each line that it writes.
class StreamingCopy {
 public:
  explicit StreamingCopy(std::span<const std::byte> replies) : replies_{replies} {}
  StreamingCopy(const StreamingCopy&) = delete;
  StreamingCopy& operator=(const StreamingCopy&) = delete;
  /// A release store does not order these stores, so this must end before the batch is published.
  ~StreamingCopy();

  bool operator()(const Request& request, std::span<const std::byte> body, std::byte* to) {
    const std::uint32_t body_sum = stream(body, to);
    if (request.header_sum == 0) return true;
    Sum sum{std::uint64_t{request.header_sum} + body_sum};
    if (const std::size_t framing = request.datagram.size() - body.size(); framing > 0) {
      sum.add(request.datagram.first(framing));
    }
    return sum.sound();
  }

 private:
  /// Returns the body's sum. Inlined, it would keep that in memory, behind the slow stores.
  std::uint32_t stream(std::span<const std::byte> body, std::byte* to);

  std::span<const std::byte> replies_;
  std::size_t fetched_ = 0;
};

}  // namespace margay::nf
