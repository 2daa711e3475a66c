#include "service/dispatcher.hpp"

#include <algorithm>

#include "edge/dpdk/body_copy.hpp"

namespace margay::nf {
namespace {

std::uint64_t microseconds(Duration time) {
  return static_cast<std::uint64_t>(std::chrono::ceil<std::chrono::microseconds>(time).count());
}

/// Where the last reply that a client wants will end.
std::uint32_t wanted_reply_bytes(const RequestList& batch) {
  std::uint32_t bytes = 0;
  const Request* request = batch.back()->wants_reply ? batch.back() : batch.front();
  for (; request != nullptr; request = request->next) {
    if (request->wants_reply) bytes = request->ticket.room_at + request->ticket.room_bytes;
  }
  return bytes;
}

/// Writes the first `count` requests of `queue`. Returns the last, or null on meeting one that is corrupt.
[[gnu::always_inline]] inline Request* write_bodies(ring::BatchWriter& writer, const RequestList& queue,
                                                    unsigned count, std::size_t header_bytes, auto&& copy) {
  for (Request* request = queue.front();; request = request->next) {
    const auto body = request->datagram.subspan(header_bytes);
    std::byte* place = writer.add(static_cast<std::uint32_t>(body.size()), request->flow, request->ticket);
    if (!copy(*request, body, place)) [[unlikely]]
      return nullptr;
    if (--count == 0) return request;
  }
}

}  // namespace

Worker& Dispatcher::add_worker(std::uint32_t index_on_link) {
  Worker& worker = workers_.emplace_back();
  worker.dispatcher = this;
  worker.index = index_on_link;
  worker.rank = &ranks_.back();
  worker.place_in_rank = worker.rank->insert(worker.rank->end(), &worker);
  return worker;
}

void Dispatcher::enqueue(Request& request) {
  if (open_workers_ == 0) [[unlikely]] {
    desk_.drop(request, Drop::kNoHost);
    return;
  }
  ++queued_;
  if (by_flow()) {
    Worker& worker = worker_for(request.flow);
    worker.waiting.push_back(request);
    if (worker.waiting.front() == &request) rerank(worker, false);
  } else {
    queue_.push_back(request);
  }
}

/// Draws among all the configured workers until it meets an open one, so a host that leaves or returns
/// moves no flows but its own.
Worker& Dispatcher::worker_for(std::uint64_t flow) {
  for (std::uint64_t draw = flow * 0x9E3779B97F4A7C15U;; draw = draw * 0xD1342543DE82EF95U + 1) {
    Worker& worker = workers_[(draw >> 32U) * workers_.size() >> 32U];
    if (worker.open) return worker;
  }
}

Worker* Dispatcher::least_loaded() {
  for (unsigned load = 0; load < ring::kBatchesPerWorker; ++load) {
    if (!ranks_[load].empty()) return ranks_[load].front();
  }
  return nullptr;
}

unsigned Dispatcher::stage(Time now) {
  unsigned batches = 0;
  while (queued_ > 0) {
    Worker* worker = least_loaded();
    if (worker == nullptr) break;
    if (stage_batch(*worker, now)) ++batches;
    rerank(*worker, false);
    const Worker* likeliest = open_workers_ > 1 ? least_loaded() : nullptr;
    if (likeliest == nullptr) likeliest = worker;
    next_batch_ = likeliest->channel->next_batch_start(likeliest->index);
  }
  if (vet_later_) vet_queue();
  return batches;
}

void Dispatcher::vet_queue() {
  vet_later_ = false;
  for (RequestList left = std::exchange(queue_, {}); !left.empty();) {
    if (Request& request = left.pop_front(); desk_.vet(request)) {
      queue_.push_back(request);
    } else {
      --queued_;
    }
  }
}

bool Dispatcher::stage_batch(Worker& worker, Time now) {
  RequestList& queue = by_flow() ? worker.waiting : queue_;
  if (guard_.up()) shed(queue, now);
  if (queue.empty()) return false;
  const unsigned most =
      guard_.batch_limit(worker.channel->max_batch(worker.index), worker.held, worker.allowance);

  const unsigned count = count_batch(worker.channel->budget(worker.index, most), most, queue);
  if (count == 0) {
    worker.full = true;
    return false;
  }

  ring::BatchWriter writer = worker.channel->stage(worker.index, count);
  Request* last = worker.channel->streams(count * desk_.body_of(*queue.front()).size())
                      ? write_bodies(writer, queue, count, service_.header_bytes,
                                     StreamingCopy{worker.channel->replies_to_fetch()})
                      : write_bodies(writer, queue, count, service_.header_bytes, CachedCopy{});
  if (last == nullptr) [[unlikely]] {
    vet_queue();  // Nothing was committed, so the next batch is written over this one.
    return false;
  }
  const RequestList& batch = worker.push_batch(queue.take_up_to(*last), count, now).requests;
  worker.channel->commit(worker.index, writer, wanted_reply_bytes(batch));
  queued_ -= count;
  note_waits(batch, count, now);
  return true;
}

/// How many requests from the front of `queue` fit.
unsigned Dispatcher::count_batch(ring::BatchBudget budget, unsigned most, const RequestList& queue) const {
  if (const unsigned count = std::min(most, queued_); !by_flow() && budget.takes_any(count)) return count;
  const Request* request = queue.front();
  while (request != nullptr && budget.take(static_cast<std::uint32_t>(desk_.body_of(*request).size()))) {
    request = request->next;
  }
  return budget.count();
}

void Dispatcher::shed(RequestList& queue, Time now) {
  for (; !queue.empty() && now - queue.front()->arrival > guard_.longest_wait(); --queued_) {
    desk_.drop(queue.pop_front(), Drop::kBusy);
  }
}

void Dispatcher::note_waits(const RequestList& batch, unsigned size, Time now) {
  load_.batch_requests.observe(size);
  const Time newest = batch.back()->arrival;
  for (const Request* request = batch.front(); request->arrival != newest; request = request->next, --size) {
    load_.queued_us.observe(microseconds(now - request->arrival));
  }
  load_.queued_us.observe(microseconds(now - newest), size);
}

void Dispatcher::finish_batch(Worker& worker, const std::byte* replies, Time now) {
  Worker::Batch& batch = worker.batch(0);
  expire(batch.requests, now);
  for (RequestList left = std::exchange(batch.requests, {}); !left.empty();) {
    Request& request = left.pop_front();
    const ring::Result result = ring::read_result(replies, request.ticket);
    if (ring::sound(result, request.ticket)) [[likely]] {
      finish(request, result, replies);
    } else {
      worker.channel->fail("a worker wrote a result that breaks the ring protocol");
      desk_.drop(request, Drop::kHostLost);
    }
  }
  const Duration at_host = now - batch.posted_at;
  load_.at_host_us.observe(microseconds(at_host), batch.size);
  worker.allowance = guard_.allowance(batch.in_line, at_host);
  worker.pop_batch();
  // Idle workers take turns. Among busy ones, one that has just made progress is the better bet.
  rerank(worker, worker.load > 0);
}

[[gnu::always_inline]] inline void Dispatcher::finish(Request& request, ring::Result result,
                                                      const std::byte* replies) {
  if (result.outcome == ring::Outcome::kReply && request.wants_reply) [[likely]] {
    __builtin_prefetch(replies + request.ticket.room_at);
    desk_.answer(request, {replies + request.ticket.room_at, result.reply_bytes});
  } else if (result.outcome == ring::Outcome::kReply || result.outcome == ring::Outcome::kNoReply) {
    desk_.finish_one_way(request);
  } else {
    desk_.drop(request,
               result.outcome == ring::Outcome::kBadRequest ? Drop::kBadRequest : Drop::kKernelError);
  }
}

void Dispatcher::keep_house(Time now) {
  queued_ -= expire(queue_, now);
  if (guard_.up()) shed(queue_, now);
  load_.workers_busy = 0;
  for (Worker& worker : workers_) {
    queued_ -= expire(worker.waiting, now);
    if (guard_.up()) shed(worker.waiting, now);
    if (worker.load > 0) ++load_.workers_busy;
    for (unsigned age = 0; age < worker.load; ++age) {
      if (expire(worker.batch(age).requests, now) > 0) suspend(worker);
    }
  }
  guard_.review(ledger_, queued_ > 0, now);
  load_.workers_up = open_workers_;
  load_.queued = queued_;
}

unsigned Dispatcher::expire(RequestList& list, Time now) {
  unsigned expired = 0;
  for (; !list.empty() && now - list.front()->arrival > service_.timeout; ++expired) {
    desk_.drop(list.pop_front(), Drop::kTimedOut);
  }
  return expired;
}

void Dispatcher::open(Worker& worker, Channel& channel) {
  worker.channel = &channel;
  worker.open = true;
  if (++open_workers_ == 1) rerank_all();
  rerank(worker, false);
}

void Dispatcher::close(Worker& worker) {
  if (!std::exchange(worker.open, false)) return;
  if (--open_workers_ == 0) rerank_all();
  rerank(worker, false);
}

void Dispatcher::suspend(Worker& worker) {
  worker.suspended = true;
  rerank(worker, false);
}

bool Dispatcher::needs(const Worker& closed) const {
  return closed.load > 0 || !closed.waiting.empty() || (open_workers_ == 0 && !queue_.empty());
}

void Dispatcher::lose(Worker& worker, bool may_retry) {
  // Newest first, since each goes before its equals, and a flow keeps its order.
  queue_.merge(std::exchange(worker.waiting, {}));
  for (unsigned age = worker.load; age-- > 0;) {
    RequestList retries;
    for (RequestList& batch = worker.batch(age).requests; !batch.empty();) {
      Request& request = batch.pop_front();
      if (may_retry && service_.idempotent && !std::exchange(request.retried, true)) {
        retries.push_back(request);
        ++queued_;
      } else {
        desk_.drop(request, Drop::kHostLost);
      }
    }
    queue_.merge(retries);
  }
  while (worker.load > 0) worker.pop_batch();
  worker.channel = nullptr;
  worker.suspended = false;
  worker.allowance = OverloadGuard::kNoLimit;
  rerank(worker, false);
}

void Dispatcher::requeue() {
  // Any worker that is left can take the shared queue, even one that is draining.
  if (!by_flow() &&
      std::ranges::any_of(workers_, [](const Worker& worker) { return worker.channel != nullptr; })) {
    return;
  }
  while (!queue_.empty()) {
    Request& request = queue_.pop_front();
    if (open_workers_ > 0) {
      worker_for(request.flow).inherited.push_back(request);
    } else {
      --queued_;
      desk_.drop(request, request.retried ? Drop::kHostLost : Drop::kNoHost);
    }
  }
  for (Worker& worker : workers_) worker.waiting.merge(std::exchange(worker.inherited, {}));
  rerank_all();
}

void Dispatcher::rerank_all() {
  for (Worker& worker : workers_) rerank(worker, false);
}

void Dispatcher::rerank(Worker& worker, bool first) {
  // A draining worker still gets what no other can take.
  const bool wanted = by_flow() ? !worker.waiting.empty() : worker.open || open_workers_ == 0;
  const bool able = worker.channel != nullptr && !worker.suspended && !worker.full;
  std::list<Worker*>& rank = wanted && able ? ranks_[worker.load] : ranks_.back();
  rank.splice(first ? rank.begin() : rank.end(), *std::exchange(worker.rank, &rank), worker.place_in_rank);
}

}  // namespace margay::nf
