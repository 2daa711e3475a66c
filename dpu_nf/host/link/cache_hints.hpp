#pragma once

#include <algorithm>
#include <span>

#include "ring/batch_writer.hpp"

/// Prefetches of a link's memory, whose lines another core or a NIC has used last. GCC drops a call to a
/// function that does nothing but prefetch, so those are always inlined.
namespace margay::nf {

/// Claims the lines where a batch will probably be written. It never touches them, so it may outlive its
/// link.
class BatchPrefetcher {
 public:
  BatchPrefetcher() = default;
  explicit BatchPrefetcher(std::span<const std::byte> place)
      : next_{reinterpret_cast<std::uintptr_t>(place.data())}, end_{next_ + place.size()} {}

  /// A core drops prefetches that come in a rush, so each request claims one line as it arrives.
  [[gnu::always_inline]] void claim_line() {
    if (next_ >= end_) [[unlikely]]
      return;
    __builtin_prefetch(reinterpret_cast<const void*>(next_), 1);
    next_ += ring::kLineBytes;
  }

 private:
  // Numbers, since they may pass the end of the memory, or outlive it.
  std::uintptr_t next_ = 0;
  std::uintptr_t end_ = 0;
};

/// A finished batch's results and replies.
class ReplyBatch {
 public:
  /// How much of one is fetched in one go. A core drops the prefetches that it has no room for.
  static constexpr std::uint32_t kFetchedAtOnce = 1024;

  explicit ReplyBatch(const std::byte* start) : start_{start} {}

  [[gnu::always_inline]] void prefetch_start(std::uint32_t bytes) const {
    for (std::uint32_t at = 0; at < std::min(bytes, kFetchedAtOnce); at += ring::kLineBytes) {
      __builtin_prefetch(start_ + at);
    }
  }

  [[nodiscard]] ring::Result result(const ring::Ticket& ticket) const {
    return ring::read_result(start_, ticket);
  }
  /// For a sound result of any length.
  [[nodiscard]] std::span<const std::byte> long_reply(const ring::Ticket& ticket, ring::Result result) const {
    return {start_ + ticket.room_at, result.bytes()};
  }
  /// For a sound and short result. The bytes are fetched now, and read when the pass sends them.
  [[nodiscard]] std::span<const std::byte> reply(const ring::Ticket& ticket, std::uint32_t bytes) const {
    __builtin_prefetch(start_ + ticket.room_at);
    return {start_ + ticket.room_at, bytes};
  }

 private:
  const std::byte* start_;
};

}  // namespace margay::nf
