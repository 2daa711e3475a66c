#include "group/dispatcher.hpp"

#include <algorithm>

namespace margay::nf {
namespace {

std::uint64_t microseconds(Duration time) {
  return static_cast<std::uint64_t>(std::chrono::ceil<std::chrono::microseconds>(time).count());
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

void Dispatcher::admit(const Datagram& datagram, Time now) {
  if (Request* request = desk_.admit(datagram, now)) enqueue(*request);
}

void Dispatcher::enqueue(Request& request) {
  if (open_workers_ == 0) {
    desk_.drop(request, request.retried ? Drop::kHostLost : Drop::kNoHost);
    return;
  }
  ++queued_;
  (service_.dispatch == config::Dispatch::kFlow ? worker_for(request.flow).waiting : queue_)
      .push_back(request);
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
  if (service_.dispatch == config::Dispatch::kFlow) {
    for (auto worker = workers_.begin(); queued_ > 0 && worker != workers_.end(); ++worker) {
      while (worker->rank != &ranks_.back() && stage_batch(*worker, worker->waiting, now)) ++batches;
    }
    return batches;
  }
  while (queued_ > 0) {
    Worker* worker = least_loaded();
    if (worker == nullptr || !stage_batch(*worker, queue_, now)) break;
    ++batches;
  }
  return batches;
}

bool Dispatcher::stage_batch(Worker& worker, RequestList& queue, Time now) {
  if (queue.empty()) return false;
  ring::BatchBudget budget = worker.channel->budget(worker.index);
  Request* last = nullptr;
  for (Request* request = queue.front(); request != nullptr; request = request->next) {
    if (!budget.take(static_cast<std::uint32_t>(desk_.body_of(*request).size()))) break;
    last = request;
  }
  if (last == nullptr) return false;

  ring::BatchWriter writer = worker.channel->stage(worker.index, budget);
  worker.posted_at[(worker.oldest + worker.load) % ring::kBatchesPerWorker] = now;
  load_.batch_requests.observe(budget.count());
  const RequestList& batch = worker.batch(worker.load++) = queue.take_up_to(*last);
  std::uint32_t wanted_reply_bytes = 0;
  for (Request* request = batch.front(); request != nullptr; request = request->next) {
    const ring::Ticket ticket = writer.add(desk_.body_of(*request), request->flow);
    request->ticket = ticket;
    load_.queued_us.observe(microseconds(now - (request->deadline - service_.timeout)));
    if (request->wants_reply) wanted_reply_bytes = ticket.room_at + ticket.room_bytes;
  }
  worker.channel->commit(worker.index, wanted_reply_bytes);
  queued_ -= budget.count();
  rerank(worker, false);
  return true;
}

void Dispatcher::finish_batch(Worker& worker, const std::byte* replies, Time now) {
  for (RequestList& batch = worker.batch(0); !batch.empty();) {
    Request& request = batch.pop_front();
    load_.at_host_us.observe(microseconds(now - worker.posted_at[worker.oldest % ring::kBatchesPerWorker]));
    const ring::Result result = ring::read_result(replies, request.ticket);
    if (!ring::sound(result, request.ticket)) {
      worker.channel->fail("a worker wrote a result that breaks the ring protocol");
      desk_.drop(request, Drop::kHostLost);
    } else if (now > request.deadline) {
      desk_.drop(request, Drop::kTimedOut);
    } else {
      finish(request, result, replies);
    }
  }
  ++worker.oldest;
  if (--worker.load == 0) worker.overdue = false;
  // Idle workers take turns. Among busy ones, one that has just made progress is the better bet.
  rerank(worker, worker.load > 0);
}

void Dispatcher::finish(Request& request, ring::Result result, const std::byte* replies) {
  if (result.outcome == ring::Outcome::kReply && request.wants_reply) {
    desk_.answer(request, {replies + request.ticket.room_at, result.reply_bytes});
  } else if (result.outcome == ring::Outcome::kReply || result.outcome == ring::Outcome::kNoReply) {
    desk_.finish_one_way(request);
  } else {
    desk_.drop(request,
               result.outcome == ring::Outcome::kBadRequest ? Drop::kBadRequest : Drop::kKernelError);
  }
}

void Dispatcher::expire(Time now) {
  queued_ -= expire(queue_, now);
  load_.workers_up = open_workers_;
  load_.workers_busy = 0;
  load_.queued = queued_;
  for (Worker& worker : workers_) {
    load_.workers_busy += worker.load > 0 ? 1 : 0;
    queued_ -= expire(worker.waiting, now);
    for (unsigned age = 0; age < worker.load; ++age) {
      if (expire(worker.batch(age), now) == 0) continue;
      worker.overdue = true;
      rerank(worker, false);
    }
  }
}

unsigned Dispatcher::expire(RequestList& list, Time now) {
  unsigned expired = 0;
  for (; !list.empty() && now > list.front()->deadline; ++expired)
    desk_.drop(list.pop_front(), Drop::kTimedOut);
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

bool Dispatcher::needs(const Worker& closed) const {
  return closed.load > 0 || !closed.waiting.empty() || (open_workers_ == 0 && !queue_.empty());
}

void Dispatcher::lose(Worker& worker, bool may_retry) {
  RequestList retries;
  for (; worker.load > 0; --worker.load, ++worker.oldest) {
    for (RequestList& batch = worker.batch(0); !batch.empty();) {
      Request& request = batch.pop_front();
      if (may_retry && service_.idempotent && !std::exchange(request.retried, true)) {
        retries.push_back(request);
        ++queued_;
      } else {
        desk_.drop(request, Drop::kHostLost);
      }
    }
  }
  queue_.prepend(std::exchange(worker.waiting, {}));
  queue_.prepend(retries);  // They arrived earlier, and a flow keeps its order.
  worker.channel = nullptr;
  worker.overdue = false;
  rerank(worker, false);
}

void Dispatcher::requeue() {
  // Any worker that is left can take the shared queue, even one that is draining.
  if (service_.dispatch == config::Dispatch::kLeastLoaded &&
      std::ranges::any_of(workers_, [](const Worker& worker) { return worker.channel != nullptr; })) {
    return;
  }
  for (RequestList unplaced = std::exchange(queue_, {}); !unplaced.empty();) {
    --queued_;
    enqueue(unplaced.pop_front());
  }
}

void Dispatcher::rerank_all() {
  for (Worker& worker : workers_) rerank(worker, false);
}

void Dispatcher::rerank(Worker& worker, bool first) {
  const bool finishing =
      worker.channel != nullptr && (open_workers_ == 0 || service_.dispatch == config::Dispatch::kFlow);
  std::list<Worker*>& rank =
      (worker.open || finishing) && !worker.overdue ? ranks_[worker.load] : ranks_.back();
  rank.splice(first ? rank.begin() : rank.end(), *std::exchange(worker.rank, &rank), worker.place_in_rank);
}

}  // namespace margay::nf
