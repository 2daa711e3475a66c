#include "group/host_lane.hpp"

#include <algorithm>

namespace margay::nf {

void HostLane::follow_dock() {
  if (dock_.state == Dock::State::kOffered) {
    channel_ = dock_.channel;
    for (Worker* worker : workers_) worker->dispatcher->open(*worker, *channel_);
    dock_.state = Dock::State::kInUse;
  }
  const Dock::Order order = dock_.order;
  if (channel_ == nullptr || (order == Dock::Order::kServe && channel_->failure() == nullptr)) return;

  for (Worker* worker : workers_) worker->dispatcher->close(*worker);
  const auto needed = [](const Worker* worker) { return worker->dispatcher->needs(*worker); };
  if (order == Dock::Order::kAbandon || order == Dock::Order::kAbandonFaulted) {
    let_go(order == Dock::Order::kAbandon);
  } else if (channel_->failure() != nullptr) {
    for (Worker* worker : workers_) worker->dispatcher->suspend(*worker);
    dock_.state = Dock::State::kFailed;
  } else if (std::ranges::none_of(workers_, needed)) {
    let_go(true);
  }
}

void HostLane::let_go(bool may_retry) {
  for (Worker* worker : workers_) worker->dispatcher->lose(*worker, may_retry);
  requeue();
  channel_ = nullptr;
  dock_.state = Dock::State::kEmpty;
}

void HostLane::requeue() {
  // A service's workers are neighbours, so this visits each service once.
  const Dispatcher* visited = nullptr;
  for (Worker* worker : workers_) {
    if (std::exchange(visited, worker->dispatcher) != worker->dispatcher) worker->dispatcher->requeue();
  }
}

unsigned HostLane::exchange(Time now, Ledger& ledger) {
  if (channel_ == nullptr) return 0;
  if (const unsigned work_requests = channel_->post(now); work_requests > 0) {
    ledger.work_requests += work_requests;
    ++ledger.doorbells;
  }
  unsigned work = channel_->poll(now) ? 1 : 0;
  for (; const std::optional<Channel::Finished> finished = channel_->collect(); ++work) {
    Worker& worker = *workers_[finished->worker];
    worker.dispatcher->finish_batch(worker, finished->replies, now);
  }
  return work;
}

}  // namespace margay::nf
