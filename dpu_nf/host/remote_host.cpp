#include "host/remote_host.hpp"

#include <algorithm>

namespace margay::nf {

void RemoteHost::follow_handoff() {
  if (handoff_.state == ChannelHandoff::State::kOffered) {
    channel_ = handoff_.channel;
    for (Worker* worker : workers_) worker->dispatcher->open(*worker, *channel_);
    handoff_.state = ChannelHandoff::State::kInUse;
  }
  const ChannelHandoff::Order order = handoff_.order;
  if (channel_ == nullptr || (order == ChannelHandoff::Order::kServe && channel_->failure() == nullptr))
    return;

  for (Worker* worker : workers_) worker->dispatcher->close(*worker);
  const auto needed = [](const Worker* worker) { return worker->dispatcher->needs(*worker); };
  if (order == ChannelHandoff::Order::kAbandon || order == ChannelHandoff::Order::kAbandonFaulted) {
    let_go(order == ChannelHandoff::Order::kAbandon);
  } else if (channel_->failure() != nullptr) {
    for (Worker* worker : workers_) worker->dispatcher->suspend(*worker);
    handoff_.state = ChannelHandoff::State::kFailed;
  } else if (std::ranges::none_of(workers_, needed)) {
    let_go(true);
  }
}

void RemoteHost::let_go(bool may_retry) {
  for (Worker* worker : workers_) worker->dispatcher->lose(*worker, may_retry);
  requeue();
  channel_ = nullptr;
  handoff_.state = ChannelHandoff::State::kEmpty;
}

void RemoteHost::requeue() {
  // A service's workers are neighbours, so this visits each service once.
  const Dispatcher* visited = nullptr;
  for (Worker* worker : workers_) {
    if (std::exchange(visited, worker->dispatcher) != worker->dispatcher) worker->dispatcher->requeue();
  }
}

unsigned RemoteHost::exchange(Time now, Ledger& ledger) {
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
