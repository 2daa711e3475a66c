#include "host/link/trial_transfer.hpp"

#include <algorithm>
#include <vector>

namespace margay::nf {

Extent trial_extent(const ring::LinkLayout& layout) {
  constexpr std::uint32_t kMostBytes = 64U << 10U;
  Extent largest;
  for (const ring::WorkerLayout& worker : layout.workers) {
    for (const ring::Ring& ring : {worker.replies, worker.requests}) {
      const std::uint32_t bytes = std::min(ring.batch_cap, kMostBytes);
      if (bytes > largest.bytes) largest = {ring.offset, bytes};
    }
  }
  return largest;
}

const char* try_transfer(Link& link, Extent extent, const std::function<bool()>& wait) {
  if (extent.bytes == 0) return nullptr;
  const auto move = [&](std::span<const Extent> Chain::*direction) -> const char* {
    Chain chain;
    chain.*direction = {&extent, 1};
    link.post(chain, {});
    for (;;) {
      const Link::Progress progress = link.poll();
      if (progress.failure != nullptr || progress.chains > 0) return progress.failure;
      if (!wait()) return "it did not complete";
    }
  };
  // Its period is prime, so that no two packets are alike.
  std::vector<std::byte> pattern(extent.bytes);
  for (std::size_t at = 0; at < pattern.size(); ++at) pattern[at] = static_cast<std::byte>(1 + at % 251);

  const std::span<std::byte> mirror{link.image() + extent.offset, extent.bytes};
  std::ranges::copy(pattern, mirror.begin());
  if (const char* failure = move(&Chain::writes)) return failure;
  std::ranges::fill(mirror, std::byte{});
  if (const char* failure = move(&Chain::reads)) return failure;
  if (!std::ranges::equal(mirror, pattern)) return "it came back damaged";
  std::ranges::fill(mirror, std::byte{});
  return move(&Chain::writes);
}

}  // namespace margay::nf
