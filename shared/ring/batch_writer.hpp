#pragma once

#include <bit>
#include <cstddef>
#include <cstring>
#include <span>

#include "ring/layout.hpp"

namespace margay::ring {

/// How far ahead of a copy its ring is prefetched: enough to cover a miss in another core's cache.
inline constexpr std::uint32_t kPrefetchBytes = 4096;

/// Counts how many requests fit a batch. The table precedes the bodies, so writing needs that count first.
class BatchBudget {
 public:
  BatchBudget(const Shape& shape, std::uint32_t request_bytes, std::uint32_t reply_bytes)
      : shape_{shape}, request_limit_{request_bytes}, reply_limit_{reply_bytes} {}

  /// Takes one more request if it fits.
  bool take(std::uint32_t body_bytes) {
    const std::uint32_t requests = request_bytes_ + std::uint32_t{sizeof(Descriptor)} + aligned(body_bytes);
    const std::uint32_t rooms = rooms_ + aligned(shape_.room_for(body_bytes));
    // Limits and rooms are aligned, so the reply table's padding cannot be what does not fit.
    if (count_ == shape_.max_batch || requests > request_limit_ ||
        (count_ + 1) * sizeof(Result) + rooms > reply_limit_) {
      return false;
    }
    request_bytes_ = requests;
    rooms_ = rooms;
    ++count_;
    return true;
  }

  [[nodiscard]] std::uint32_t count() const { return count_; }

  [[nodiscard]] BatchHeader header(std::uint32_t sequence) const {
    return {count_, request_bytes_, reply_table_bytes(count_) + rooms_, sequence};
  }

 private:
  Shape shape_;
  std::uint32_t request_limit_;
  std::uint32_t reply_limit_;
  std::uint32_t count_ = 0;
  std::uint32_t request_bytes_ = sizeof(BatchHeader);
  std::uint32_t rooms_ = 0;
};

/// Where one request's result and reply will be in the reply batch.
struct Ticket {
  std::uint32_t room_at = 0;
  std::uint16_t room_bytes = 0;
  std::uint16_t index = 0;
};

/// Writes the requests that a BatchBudget took, in the same order.
class BatchWriter {
 public:
  BatchWriter(std::byte* batch, const BatchHeader& header, const Shape& shape)
      : batch_{batch},
        shape_{shape},
        body_at_{request_table_bytes(header.count)},
        room_at_{reply_table_bytes(header.count)} {
    std::memcpy(batch, &header, sizeof header);
  }

  void add(std::span<const std::byte> body, std::uint64_t flow, Ticket& ticket) {
    const auto body_bytes = static_cast<std::uint32_t>(body.size());
    const std::uint32_t room_bytes = shape_.room_for(body_bytes);
    ticket.room_at = room_at_;
    ticket.room_bytes = static_cast<std::uint16_t>(room_bytes);
    ticket.index = static_cast<std::uint16_t>(index_);
    Descriptor& descriptor =
        reinterpret_cast<Descriptor*>(batch_)[++index_];  // The header takes one's place.
    descriptor.body_at = static_cast<std::uint16_t>(body_at_ / kAlignment);
    descriptor.body_bytes = static_cast<std::uint16_t>(body_bytes);
    descriptor.room_at = static_cast<std::uint16_t>(room_at_ / kAlignment);
    descriptor.room_bytes = static_cast<std::uint16_t>(room_bytes);
    descriptor.flow = flow;
    copy(body, batch_ + body_at_);
    body_at_ += aligned(body_bytes);
    room_at_ += aligned(room_bytes);
  }

 private:
  /// For the bodies of the smallest frames, a call would cost more than the copy.
  static void copy(std::span<const std::byte> body, std::byte* to) {
    if (body.size() >= kAlignment && body.size() <= 2 * kAlignment) {
      std::memcpy(to, body.data(), kAlignment);
      std::memcpy(to + body.size() - kAlignment, body.last<kAlignment>().data(), kAlignment);
    } else if (!body.empty()) {
      for (std::size_t at = 0; at < body.size(); at += 64) __builtin_prefetch(to + at + kPrefetchBytes, 1);
      std::memcpy(to, body.data(), body.size());
    }
  }

  std::byte* batch_;
  Shape shape_;
  std::uint32_t body_at_;
  std::uint32_t room_at_;
  std::uint32_t index_ = 0;
};

/// A request's result. It is read exactly once, because over shm the other side could change it between a
/// check and a use.
inline Result read_result(const std::byte* reply_batch, const Ticket& ticket) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(reply_batch);
  return std::bit_cast<Result>(__atomic_load_n(words + ticket.index, __ATOMIC_RELAXED));
}

/// Whether a worker may have written that result.
inline bool sound(Result result, const Ticket& ticket) {
  return result.outcome <= Outcome::kBadRequest && result.reply_bytes <= ticket.room_bytes;
}

}  // namespace margay::ring
