#include "model_runner/ring_worker.hpp"

#include <margay/detail/memory_order.hpp>

#include <cstring>

namespace margay::runtime {

using detail::load_acquire;
using detail::store_release;

bool RingWorker::poll(std::deque<Call>& waiting) {
  if (const std::uint32_t order = load_acquire(mailbox_.order); order != order_) {
    obey(order, waiting);
    return true;
  }
  if (!lent()) return false;
  const ring::Counter published{load_acquire(*published_)};
  if (!published.whole() || published.count() == opened_) return false;
  bool sound = published.count() - served_ <= ring::kBatchesPerWorker &&
               published.count() - served_ > opened_ - served_;
  while (sound && opened_ != published.count()) sound = open_batch(waiting);
  if (sound) {
    publish_finished();
  } else {
    park(waiting);
    store_release(mailbox_.violated, 1U);
  }
  return true;
}

void RingWorker::obey(std::uint32_t order, std::deque<Call>& waiting) {
  order_ = order;
  park(waiting);
  if (detail::order_of(order) == detail::Order::kServe) {
    for (const ring::Ring& ring : {rings_.requests, rings_.replies})
      std::memset(region_ + ring.offset, 0, ring.bytes);
    published_ = translate(mailbox_.published);
    done_ = translate(mailbox_.done);
    bell_ = mailbox_.bell != nullptr ? translate(mailbox_.bell) : nullptr;
    opened_ = served_ = ring::kFirstCount;
    request_at_ = reply_at_ = 0;
    store_release(*published_, ring::Counter::of(served_).word);
    store_release(*done_, ring::Counter::of(served_).word);
    store_release(mailbox_.violated, 0U);
  }
  store_release(mailbox_.acknowledged, order);
}

void RingWorker::park(std::deque<Call>& waiting) {
  published_ = nullptr;
  std::erase_if(waiting, [this](const Call& call) { return call.worker == this; });
}

std::uint64_t* RingWorker::translate(const void* counter) const {
  return reinterpret_cast<std::uint64_t*>(region_ +
                                          (reinterpret_cast<std::uintptr_t>(counter) - region_address_));
}

/// The table is checked as a copy, which the DPU cannot change afterwards.
bool RingWorker::open_batch(std::deque<Call>& waiting) {
  const std::byte* const batch = region_ + rings_.requests.offset + request_at_;
  std::byte* const replies = region_ + rings_.replies.offset + reply_at_;
  ring::BatchHeader header{};
  std::memcpy(&header, batch, sizeof header);
  if (header.sequence != opened_ + 1 ||
      !ring::fits(header, rings_.shape.max_batch, rings_.requests, rings_.replies))
    return false;

  auto* const results = reinterpret_cast<ring::Result*>(replies);
  for (std::uint32_t i = 0; i < header.requests(); ++i) {
    ring::Descriptor descriptor{};
    std::memcpy(&descriptor, batch + ring::request_table_bytes(i), sizeof descriptor);
    const ring::Places places{descriptor, header.wide()};
    if (!places.lie_in(header)) return false;
    waiting.push_back({{batch + places.body_at, places.body_bytes},
                       {replies + places.room_at, places.room_bytes},
                       results + i,
                       this});
  }
  if (header.count == 0) std::memcpy(replies, &header, sizeof header);
  batches_[opened_++ % batches_.size()] = {results, header.requests(), header.requests()};
  request_at_ = rings_.requests.after(request_at_, header.request_bytes);
  reply_at_ = rings_.replies.after(reply_at_, header.reply_bytes);
  return true;
}

void RingWorker::begin_run() { set_running(true); }

void RingWorker::end_call(const Call& call) {
  set_running(false);
  for (std::uint32_t count = served_; count != opened_; ++count) {
    OpenBatch& batch = batches_[count % batches_.size()];
    if (batch.unfinished == 0 || call.result < batch.results || call.result >= batch.results + batch.calls)
      continue;
    if (--batch.unfinished == 0) publish_finished();
    return;
  }
}

void RingWorker::publish_finished() {
  const std::uint32_t before = served_;
  while (served_ != opened_ && batches_[served_ % batches_.size()].unfinished == 0) ++served_;
  // Pairs with the DPU's acquire or READ.
  if (served_ != before) store_release(*done_, ring::Counter::of(served_).word);
}

void RingWorker::set_running(bool running) {
  if (running != (pulse_ % 2 == 1)) detail::store_relaxed(mailbox_.pulse, ++pulse_);
}

}  // namespace margay::runtime
