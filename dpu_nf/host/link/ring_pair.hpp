#pragma once

#include <algorithm>
#include <array>
#include <bit>

#include "request.hpp"
#include "ring/batch_writer.hpp"

namespace margay::nf {

/// Requests that a worker gets together, from when they are staged until their replies are collected.
struct Batch {
  RequestList requests;  ///< Those that have not timed out.
  Time staged_at;
  unsigned size = 0;
  unsigned in_line = 0;  ///< What the worker held once this was staged, in requests.
  bool wants_replies = false;
  bool is_tick = false;    ///< Its one call is no request, and is not in the list.
  bool in_slices = false;  ///< More than `reply_bytes` may have to be read back, as its result will tell.
  bool borrowed = false;  ///< The link has yet to gather its bodies, so their messages must stay as they are.
  const std::byte* express_reply = nullptr;         ///< Unless it is null, the batch went by the slots.
  std::uint32_t request_at = 0, request_bytes = 0;  ///< Its place in the request ring.
  std::uint32_t reply_at = 0, reply_bytes = 0;      ///< What must be read back from the reply ring.
};

/// One worker's request and reply rings, and the batches in them. The DPU owns the space of both, so a worker
/// never waits for room.
class RingPair {
 public:
  /// `image` is the host's region as the link shows it.
  RingPair(const ring::WorkerLayout& layout, std::byte* image, std::uint32_t first_count)
      : layout_{layout}, image_{image}, staged_{first_count}, done_{first_count}, collected_{first_count} {}

  [[nodiscard]] const ring::WorkerLayout& layout() const { return layout_; }
  /// Batches held.
  [[nodiscard]] unsigned load() const { return staged_ - collected_; }
  [[nodiscard]] unsigned requests_held() const { return requests_held_; }
  /// The batch of that age, the oldest being 0.
  [[nodiscard]] Batch& batch(unsigned age) { return slot(collected_ + age); }
  /// The last that was staged, whether or not it is still held.
  [[nodiscard]] const Batch& latest() const { return batches_[(staged_ - 1) % batches_.size()]; }

  /// What the rings can take now, of `most` requests, which is at most `max_batch`. They must hold fewer than
  /// ring::kBatchesPerWorker batches.
  [[nodiscard]] ring::BatchBudget budget(std::uint32_t most) const {
    const auto& [full_shape, requests, replies, access] = layout_;
    ring::Shape shape = full_shape;
    shape.max_batch = most;
    const unsigned in_slots =
        load() > 0 && batches_[collected_ % batches_.size()].express_reply != nullptr ? 1 : 0;
    if (load() == in_slots) return {shape, requests.batch_cap, replies.batch_cap};
    const Batch& oldest = batches_[(collected_ + in_slots) % batches_.size()];
    return {shape, free_bytes(requests, next_request_at_, oldest.request_at),
            free_bytes(replies, next_reply_at_, oldest.reply_at)};
  }
  [[nodiscard]] std::uint64_t next_batch_at() const { return layout_.requests.offset + next_request_at_; }
  [[nodiscard]] std::byte* next_batch() const { return image_ + next_batch_at(); }
  [[nodiscard]] const std::byte* next_replies() const {
    return image_ + layout_.replies.offset + next_reply_at_;
  }
  /// Starts a batch that is within the budget. Until `push` ends it, another may be written in its place.
  [[nodiscard]] ring::BatchWriter writer(std::uint32_t count) const {
    return {next_batch(), count, layout_.shape};
  }

  // Inlined, since a writer that is passed through memory stalls on store forwarding.
  [[gnu::always_inline]] const Batch& push(const ring::BatchWriter& writer, RequestList requests, Time now) {
    return record(writer.finish(next_sequence()), requests, now);
  }
  /// The same for a wide batch, whose one body is in its place already.
  const Batch& push_wide(RequestList one, std::uint32_t body_bytes, Time now) {
    constexpr std::uint32_t kReadUnseen = 16384;
    Request& request = *one.front();
    ring::BatchHeader header = ring::write_wide_table(next_batch(), layout_.shape, body_bytes, request.flow,
                                                      next_sequence(), request.ticket);
    header.count = header.requests();
    Batch& batch = record(header, one, now);
    batch.in_slices = batch.reply_bytes > kReadUnseen;
    batch.reply_bytes = std::min(batch.reply_bytes, kReadUnseen);
    return batch;
  }

  /// Takes the one batch that is held back out of the rings and their counts, since it goes by the slots.
  void divert(const std::byte* express_reply) {
    Batch& only = batch(0);
    only.express_reply = express_reply;
    next_request_at_ = only.request_at;
    next_reply_at_ = only.reply_at;
    ++diverted_;
    awaits_slot_ = true;
  }
  /// Until that reply has come, no later batch may count as done.
  [[nodiscard]] bool awaits_slot() const { return awaits_slot_; }

  /// The count of the rings' batches that the worker has been seen to finish.
  [[nodiscard]] std::uint32_t done() const { return done_ - diverted_; }
  const Batch& mark_done() {
    awaits_slot_ = false;
    return slot(done_++);
  }
  [[nodiscard]] bool has_uncollected() const { return done_ != collected_; }
  [[nodiscard]] const std::byte* replies_of(const Batch& batch) const {
    return batch.express_reply != nullptr ? batch.express_reply
                                          : image_ + layout_.replies.offset + batch.reply_at;
  }
  /// Takes out the oldest batch. Its record and its replies stay as they are until the next is staged.
  Batch& pop() {
    Batch& oldest = slot(collected_++);
    requests_held_ -= oldest.size;
    return oldest;
  }

 private:
  static_assert(std::has_single_bit(ring::kBatchesPerWorker), "a count that wraps picks a batch's slot");

  /// The contiguous bytes at `next` that a batch may take, while the batch at `oldest` is still held.
  static std::uint32_t free_bytes(const ring::Ring& ring, std::uint32_t next, std::uint32_t oldest) {
    return oldest >= next ? std::min(oldest - next, ring.batch_cap) : ring.batch_cap;
  }

  /// Where the last reply that a client wants will end.
  static std::uint32_t wanted_reply_bytes(const RequestList& batch) {
    std::uint32_t bytes = 0;
    const Request* request = !batch.empty() && batch.back()->wants_reply ? batch.back() : batch.front();
    for (; request != nullptr; request = request->next) {
      if (request->wants_reply) bytes = request->ticket.room_at + request->ticket.room_bytes;
    }
    return bytes;
  }

  [[gnu::always_inline]] Batch& record(const ring::BatchHeader& header, RequestList requests, Time now) {
    const std::uint32_t wanted = wanted_reply_bytes(requests);
    requests_held_ += header.count;
    Batch& batch = slot(staged_++) = {.requests = requests,
                                      .staged_at = now,
                                      .size = header.count,
                                      .in_line = requests_held_,
                                      .wants_replies = wanted > 0,
                                      .request_at = next_request_at_,
                                      .request_bytes = header.request_bytes,
                                      .reply_at = next_reply_at_,
                                      .reply_bytes = std::max(ring::reply_table_bytes(header.count), wanted)};
    next_request_at_ = layout_.requests.after(next_request_at_, header.request_bytes);
    next_reply_at_ = layout_.replies.after(next_reply_at_, header.reply_bytes);
    return batch;
  }

  [[nodiscard]] std::uint32_t next_sequence() const { return staged_ - diverted_ + 1; }
  Batch& slot(std::uint32_t count) { return batches_[count % batches_.size()]; }

  ring::WorkerLayout layout_;
  std::byte* image_;
  std::uint32_t next_request_at_ = 0;
  std::uint32_t next_reply_at_ = 0;
  // Counts of batches, which wrap.
  std::uint32_t staged_, done_, collected_;
  std::uint32_t diverted_ = 0;
  bool awaits_slot_ = false;
  unsigned requests_held_ = 0;
  std::array<Batch, ring::kBatchesPerWorker> batches_{};
};

}  // namespace margay::nf
