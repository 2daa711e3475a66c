// A service's steps for workers that drain, pause, fail or are lost.

#include <algorithm>

#include "service/service.hpp"

namespace margay::nf {

bool Service::needs(const Worker& closed) const {
  if (closed.given_up) return false;
  return closed.load() > 0 || closed.asking > 0 || (!wide_.one.empty() && wide_.worker == &closed) ||
         !closed.waiting.empty() || (workers_.open_count() == 0 && !queue_.empty());
}

void Service::set_paused(Worker& worker, bool paused) {
  if (worker.given_up || std::exchange(worker.paused, paused) == paused) return;
  worker.has_calls = paused && inquiries_;
  workers_.update(worker);
}

bool Service::is_at_work(const Worker& worker, Time since) const {
  if (worker.given_up) return false;
  if (worker.load() > 0) return worker.rings->batch(worker.load() - 1).staged_at >= since;
  const RequestList& queue = workers_.by_flow() ? worker.waiting : queue_;
  return worker.asking > 0 || (!wide_.one.empty() && wide_.worker == &worker) ||
         worker.tick.state == Worker::Tick::State::kDue ||
         (worker.has_calls && !queue.empty() && has_begun(*queue.front()));
}

bool Service::has_reruns() {
  // They are older than any other.
  const auto begins_with_one = [](const RequestList& list) { return !list.empty() && list.front()->retried; };
  return begins_with_one(queue_) || begins_with_one(wide_.one) ||
         std::ranges::any_of(workers_.all(), [&](const Worker& worker) {
           for (unsigned age = 0; age < worker.load(); ++age) {
             if (begins_with_one(worker.rings->batch(age).requests)) return true;
           }
           return begins_with_one(worker.waiting);
         });
}

void Service::give_up(Worker& worker) {
  worker.paused = true;
  worker.has_calls = false;
  for (unsigned age = 0; age < worker.load(); ++age) {
    if (worker.rings->batch(age).borrowed) return workers_.update(worker);
  }
  worker.given_up = true;
  if (wide_.worker == &worker) queue_for(worker).merge(std::exchange(wide_, {}).one);
  take_back_batches(worker, Rerun::kNever);
  workers_.update(worker);
}

void Service::lose(Worker& worker, Rerun rerun) {
  // Newest first, since each goes before its equals, and a flow keeps its order.
  queue_.merge(std::exchange(worker.waiting, {}));
  if (wide_.worker == &worker) queue_.merge(std::exchange(wide_, {}).one);
  take_back_batches(worker, rerun);
  workers_.detach(worker);
}

void Service::take_back_batches(Worker& worker, Rerun rerun) {
  for (unsigned age = worker.load(); age-- > 0;) {
    Batch& batch = worker.rings->batch(age);
    batch.is_tick = false;
    RequestList retries;
    while (!batch.requests.empty()) {
      Request& request = batch.requests.pop_front();
      if (config_.idempotent &&
          (rerun == Rerun::kFreely || (rerun == Rerun::kOnce && !std::exchange(request.retried, true)))) {
        if (request.by_stream) call_of(request.message).reply.clear();
        retries.push_back(request);
        ++queued_;
      } else {
        table_.drop(request, Drop::kHostLost);
      }
    }
    queue_.merge(retries);
  }
  lose_tick(worker);
}

void Service::stop_expecting(Worker& worker) {
  workers_.close(worker);
  queue_.merge(std::exchange(worker.waiting, {}));
}

void Service::requeue() {
  // Any worker that is left can take the shared queue, even one that is draining.
  if (!workers_.by_flow() && std::ranges::any_of(workers_.all(), [](const Worker& worker) {
        return worker.open || (worker.channel != nullptr && !worker.given_up);
      })) {
    return;
  }
  while (!queue_.empty()) {
    Request& request = queue_.pop_front();
    if (workers_.open_count() > 0) {
      workers_.for_flow(request.flow).inherited.push_back(request);
    } else {
      --queued_;
      table_.drop(request, request.retried || has_begun(request) ? Drop::kHostLost : Drop::kNoHost);
    }
  }
  for (Worker& worker : workers_.all()) worker.waiting.merge(std::exchange(worker.inherited, {}));
  workers_.update_all();
}

}  // namespace margay::nf
