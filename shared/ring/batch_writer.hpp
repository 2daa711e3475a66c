#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstring>
#include <span>
#include <utility>

#include "ring/layout.hpp"

namespace margay::ring {

inline constexpr std::uint32_t kLineBytes = 64;

/// What an envelope and an answer add to a request.
constexpr std::uint32_t envelope_bytes(std::size_t answer_bytes) {
  return std::uint32_t{sizeof(Envelope)} + aligned(static_cast<std::uint32_t>(answer_bytes));
}

/// What a batch may spend on starting its large bodies and rooms on lines of the bus.
struct Padding {
  std::uint32_t request_bytes = 0;
  std::uint32_t reply_bytes = 0;
};

/// Counts how many requests fit a batch. The table precedes the bodies, so writing needs that count first.
class BatchBudget {
 public:
  BatchBudget(const Shape& shape, std::uint32_t request_bytes, std::uint32_t reply_bytes)
      : shape_{shape}, request_limit_{request_bytes}, reply_limit_{reply_bytes} {}

  /// Whether an empty budget has room for such a request, as a wide batch.
  [[nodiscard]] bool takes_wide(std::uint32_t body_bytes) const {
    return shape_.max_batch > 0 && shape_.is_wide(body_bytes) &&
           request_batch_bytes(1, body_bytes) <= request_limit_ &&
           reply_batch_bytes(1, shape_.room_for(body_bytes)) <= reply_limit_;
  }

  /// Takes one more request if it fits, and is not wide.
  bool take(std::uint32_t body_bytes, std::uint32_t envelope_bytes = 0) {
    const std::uint32_t requests =
        request_bytes_ + std::uint32_t{sizeof(Descriptor)} + aligned(body_bytes) + envelope_bytes;
    const std::uint32_t rooms = rooms_ + aligned(shape_.narrow_room_for(body_bytes));
    // Limits and rooms are aligned, so the reply table's padding cannot be what does not fit.
    if (count_ == shape_.max_batch || shape_.is_wide(body_bytes) ||
        requests > std::min(request_limit_, kMaxBatchBytes) ||
        (count_ + 1) * sizeof(Result) + rooms > std::min(reply_limit_, kMaxBatchBytes)) {
      return false;
    }
    request_bytes_ = requests;
    rooms_ = rooms;
    ++count_;
    return true;
  }

  [[nodiscard]] std::uint32_t count() const { return count_; }
  /// What those that were taken leave.
  [[nodiscard]] Padding spare() const {
    return {std::min(request_limit_, kMaxBatchBytes) - request_bytes_,
            std::min(reply_limit_, kMaxBatchBytes) - reply_table_bytes(count_) - rooms_};
  }

  /// Whether an empty budget would take `count` requests of any size, so that none need be looked at.
  [[nodiscard]] bool takes_any(std::uint32_t count) const {
    return count <= shape_.max_batch && !shape_.has_wide() &&
           request_batch_bytes(count, shape_.max_body) <= request_limit_ &&
           reply_batch_bytes(count, shape_.narrow_room_for(shape_.max_body)) <= reply_limit_;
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
  std::uint32_t room_bytes = 0;
  std::uint32_t index = 0;
};

/// Writes a batch of `count` requests, which a BatchBudget has allowed.
class BatchWriter {
 public:
  BatchWriter(std::byte* batch, std::uint32_t count, const Shape& shape)
      : batch_{batch},
        shape_{shape},
        body_at_{request_table_bytes(count)},
        room_at_{reply_table_bytes(count)} {}

  /// Describes the next request, and returns the place for its body. Both sizes are at most kMaxBody, so
  /// they fit the format's 16 bits.
  std::byte* add(std::uint32_t body_bytes, std::uint64_t flow, Ticket& ticket) {
    const std::uint32_t room_bytes = shape_.narrow_room_for(body_bytes);
    ticket = {room_at_, room_bytes, count_};
    // Packed here, since GCC would mask each field first. The header takes the first descriptor's place.
    const std::uint64_t places = (std::uint64_t{body_bytes} << 16U | std::uint64_t{room_bytes} << 48U) +
                                 ((std::uint64_t{room_at_} << 32U | body_at_) / kAlignment);
    std::byte* descriptor = batch_ + std::size_t{++count_} * sizeof(Descriptor);
    std::memcpy(descriptor, &places, sizeof places);
    std::memcpy(descriptor + offsetof(Descriptor, flow), &flow, sizeof flow);
    room_at_ += aligned(room_bytes);
    return batch_ + std::exchange(body_at_, body_at_ + aligned(body_bytes));
  }

  /// Moves the next body and its room on to lines of the bus, if each is large and `spare` allows it.
  void align_next(std::uint32_t body_bytes, const std::byte* reply_batch, Padding& spare) {
    const auto align = [](const std::byte* start, std::uint32_t& at, std::uint32_t bytes,
                          std::uint32_t& left) {
      const auto gap = static_cast<std::uint32_t>(-reinterpret_cast<std::uintptr_t>(start + at) % kBusLine);
      if (bytes < kWorthAligning || gap > left) return;
      at += gap;
      left -= gap;
    };
    align(batch_, body_at_, body_bytes, spare.request_bytes);
    align(reply_batch, room_at_, shape_.narrow_room_for(body_bytes), spare.reply_bytes);
  }

  /// Writes the next request whole, for a worker with envelopes.
  void add(Envelope envelope, std::span<const std::byte> body, std::span<const std::byte> answer,
           std::uint64_t flow, Ticket& ticket) {
    envelope.answer_bytes = static_cast<std::uint32_t>(answer.size());
    std::memcpy(batch_ + body_at_, &envelope, sizeof envelope);
    body_at_ += sizeof envelope;
    std::ranges::copy(body, add(static_cast<std::uint32_t>(body.size()), flow, ticket));
    std::ranges::copy(answer, batch_ + body_at_);
    body_at_ += aligned(envelope.answer_bytes);
  }

  [[nodiscard]] std::uint32_t count() const { return count_; }
  [[nodiscard]] std::uint32_t reply_bytes() const { return room_at_; }

  /// Writes the header, once every request has been added.
  [[nodiscard]] BatchHeader finish(std::uint32_t sequence) const {
    const BatchHeader header{count_, body_at_, room_at_, sequence};
    std::memcpy(batch_, &header, sizeof header);
    return header;
  }

 private:
  std::byte* batch_;
  Shape shape_;
  std::uint32_t body_at_;
  std::uint32_t room_at_;
  std::uint32_t count_ = 0;
};

/// Writes the table of a wide batch. Its body goes at kWideBodyAt.
inline BatchHeader write_wide_table(std::byte* batch, const Shape& shape, std::uint32_t body_bytes,
                                    std::uint64_t flow, std::uint32_t sequence, Ticket& ticket) {
  static_assert(kWideBodyAt == request_table_bytes(1) && kWideRoomAt == reply_table_bytes(1));
  const std::uint32_t room_bytes = shape.room_for(body_bytes);
  ticket = {kWideRoomAt, room_bytes, 0};
  const auto half = [](std::uint32_t bits) { return static_cast<std::uint16_t>(bits); };
  const Descriptor descriptor{half(body_bytes >> 16U), half(body_bytes), half(room_bytes >> 16U),
                              half(room_bytes), flow};
  const BatchHeader header{kWideCount, request_batch_bytes(1, body_bytes), reply_batch_bytes(1, room_bytes),
                           sequence};
  std::memcpy(batch, &header, sizeof header);
  std::memcpy(batch + sizeof header, &descriptor, sizeof descriptor);
  return header;
}

/// A request's result. It is read exactly once, because over shm the other side could change it between a
/// check and a use.
inline Result read_result(const std::byte* reply_batch, const Ticket& ticket) {
  const auto* words = reinterpret_cast<const std::uint32_t*>(reply_batch);
  return std::bit_cast<Result>(__atomic_load_n(words + ticket.index, __ATOMIC_RELAXED));
}

/// Whether a worker may have written that result.
inline bool sound(Result result, const Ticket& ticket) { return result.bytes() <= ticket.room_bytes; }

/// Whether it is sound and of under 64 KiB, so that its two fields can be taken as they are.
inline bool sound_and_short(Result result, const Ticket& ticket) {
  return result.outcome <= Outcome::kBadRequest && result.reply_bytes <= ticket.room_bytes;
}

/// A call's question, as its worker wrote it.
struct Asked {
  Question terms;
  std::span<const std::byte> bytes;
};

/// For a result that is a question. Nothing if a worker may not have written it.
inline std::optional<Asked> read_question(const std::byte* reply_batch, const Ticket& ticket, Result result) {
  if (result.reply_bytes < sizeof(Question) || result.reply_bytes > ticket.room_bytes) return std::nullopt;
  Asked asked{{}, std::span{reply_batch + ticket.room_at, result.reply_bytes}.subspan(sizeof(Question))};
  std::memcpy(&asked.terms, reply_batch + ticket.room_at, sizeof(Question));
  return asked;
}

}  // namespace margay::ring
