#include "group/remote_host.hpp"

#include <algorithm>

namespace margay::nf {
namespace {

using Order = ChannelHandoff::Order;
using State = ChannelHandoff::State;
using Blame = ChannelHandoff::Blame;
using Rerun = Service::Rerun;

/// A worker that needs longer to finish must not keep the others idle meanwhile.
constexpr Duration kQuickPause = std::chrono::milliseconds{5};
/// Workers are waited for at least so long, however soon their requests time out.
constexpr Duration kLeastPatience = std::chrono::seconds{1};

}  // namespace

void RemoteHost::add_worker(Service& service) {
  wanted_.push_back({&service, &service.add_worker(index_)});
  workers_.reserve(wanted_.capacity());
  set_aside_.reserve(wanted_.capacity());
}

void RemoteHost::gain_workers(std::span<Service* const> wanted, Time now) {
  unwanted_ = std::exchange(wanted_, {});
  for (Service* service : wanted) {
    if (const auto own = std::ranges::find(unwanted_, service, &ServiceWorker::service);
        own != unwanted_.end()) {
      wanted_.push_back(*own);
      unwanted_.erase(own);
    } else {
      add_worker(*service);
      wanted_.back().worker->paused = true;
      service->workers().expect(*wanted_.back().worker);
    }
  }
  workers_.reserve(wanted_.size());
  set_aside_.reserve(wanted_.size());
  handoff_->expects_channel = true;
  expect_channel(now);
}

void RemoteHost::shed_workers() {
  for (const ServiceWorker& each : unwanted_) {
    each.service->stop_expecting(*each.worker);
    each.worker->description.reset();
    each.service->retire(*each.worker);
  }
  requeue(std::exchange(unwanted_, {}));
  suspects_.clear();
}

void RemoteHost::follow_handoff(Time now) {
  // Read first, since it is cleared after an offer.
  const bool expects_channel = handoff_->expects_channel;
  if (handoff_->state == State::kOffered) take_channel();
  if (expected_until_ && (now > *expected_until_ || (channel_ == nullptr && !expects_channel)))
    stop_expecting();
  if (channel_ == nullptr) return;
  const Order order = followed_order_ = handoff_->order;
  followed_failure_ = channel_->failure();
  give_up_failed_workers(now);
  if (order == Order::kAbandon || order == Order::kAbandonFaulted) {
    let_go(order == Order::kAbandon ? Rerun::kOnce : Rerun::kNever, false, now);
  } else if (order == Order::kAbandonPaused) {
    let_go(Rerun::kFreely, true, now);
  } else if (followed_failure_ != nullptr) {
    for (const ServiceWorker& each : workers_) {
      if (!handoff_->may_be_excused) each.service->workers().close(*each.worker);
      each.service->workers().suspend(*each.worker);
    }
    handoff_->state = State::kFailed;
  } else if (order == Order::kSettle) {
    settle(now);
  } else if (order == Order::kPause) {
    pause(now);
  } else if (order == Order::kDrain) {
    for (const ServiceWorker& each : workers_) each.service->set_paused(*each.worker, false);
    drain();
  } else if (!suspects_.empty()) {
    try_suspects();
  }
}

/// One service at a time runs its requests again. Should the fault recur, no other has then used up its one
/// further try.
void RemoteHost::try_suspects() {
  while (!suspects_.empty() && !suspects_.back()->has_reruns()) suspects_.pop_back();
  for (const ServiceWorker& each : workers_) {
    each.service->set_paused(
        *each.worker, std::ranges::count(suspects_, each.service) > 0 && each.service != suspects_.back());
  }
}

void RemoteHost::take_channel() {
  channel_ = handoff_->channel;
  for (std::size_t i = 0; i < wanted_.size(); ++i) {
    ServiceWorker each = wanted_[i];
    if (!handoff_->places.empty()) each.place = &handoff_->places[i];
    if (each.place != nullptr && !each.place->lent) continue;
    each.worker->index = static_cast<std::uint32_t>(workers_.size());
    if (each.place != nullptr) each.worker->description = each.place->description;
    each.service->open(*each.worker, *channel_);
    workers_.push_back(each);
  }
  stop_expecting();
  handoff_->state = State::kInUse;
}

void RemoteHost::give_up_failed_workers(Time now) {
  if (!handoff_->has_blamed) return;
  for (const ServiceWorker& each : workers_) {
    if (each.place->blame != Blame::kFailed || each.worker->given_up) continue;
    each.service->give_up(*each.worker);
    expect_channel(now);
  }
}

void RemoteHost::drain() {
  for (const ServiceWorker& each : workers_) each.service->workers().close(*each.worker);
  const auto needed = [](const ServiceWorker& each) { return each.service->needs(*each.worker); };
  if (std::ranges::none_of(workers_, needed)) let_go(Rerun::kOnce, false, {});
}

/// All workers stop. One that has finished serves on while another has been taking twice as long, and stops
/// again when that one has finished. So none is idle for much longer than it takes to finish itself.
void RemoteHost::settle(Time now) {
  Time waiting_since = Time::max();
  for (ServiceWorker& each : workers_) {
    if (!each.stopped_at) continue;
    if (is_at_work(each, now)) {
      waiting_since = std::min(waiting_since, *each.stopped_at);
    } else {
      each.took_to_finish =
          std::max(each.took_to_finish, now - *std::exchange(each.stopped_at, std::nullopt));
    }
  }
  const Duration longest_wait = now - std::min({now, waiting_since, handoff_->all_waiting_since.load()});
  bool settled = true;
  for (ServiceWorker& each : workers_) {
    const bool serves = !each.stopped_at && longest_wait > std::max(kQuickPause, 2 * each.took_to_finish);
    each.service->set_paused(*each.worker, !serves);
    if (!serves && !each.stopped_at && is_at_work(each, now)) each.stopped_at = now;
    settled &= !serves && !each.stopped_at;
  }
  handoff_->waiting_since = waiting_since;
  handoff_->settled = settled;
}

void RemoteHost::pause(Time now) {
  for (const ServiceWorker& each : workers_) each.service->set_paused(*each.worker, true);
  if (std::ranges::none_of(workers_, [&](const ServiceWorker& each) { return is_at_work(each, now); }))
    let_go(Rerun::kOnce, true, now);
}

bool RemoteHost::is_at_work(const ServiceWorker& each, Time now) const {
  return each.service->is_at_work(
      *each.worker, handoff_->leaves_late_workers ? now - each.service->config().timeout : Time::min());
}

void RemoteHost::let_go(Rerun rerun, bool wait, Time now) {
  channel_->stop_gathering();
  for (const ServiceWorker& each : workers_) {
    each.worker->paused = wait;
    if (!wait) each.service->workers().close(*each.worker);
  }
  for (const ServiceWorker& each : workers_) {
    const bool suspected = each.place != nullptr && each.place->blame == Blame::kSuspected;
    if (suspected && std::ranges::count(suspects_, each.service) == 0) suspects_.push_back(each.service);
    const bool failed = each.place != nullptr && each.place->blame == Blame::kFailed;
    each.service->lose(*each.worker, failed      ? Rerun::kNever
                                     : suspected ? std::min(rerun, Rerun::kOnce)
                                                 : rerun);
  }
  requeue(workers_);
  std::erase_if(suspects_, [](Service* service) { return !service->has_reruns(); });
  if (wait) expect_channel(now);
  workers_.clear();
  set_aside_.clear();
  let_go_at_ = now;
  channel_ = nullptr;
  handoff_->state = State::kEmpty;
}

void RemoteHost::expect_channel(Time now) {
  Duration patience = kLeastPatience;
  for (const ServiceWorker& each : wanted_) patience = std::max(patience, each.service->config().timeout);
  expected_until_ = now + patience;
}

void RemoteHost::stop_expecting() {
  if (!std::exchange(expected_until_, std::nullopt)) return;
  for (const ServiceWorker& each : wanted_) {
    if (each.worker->channel == nullptr || each.worker->given_up) each.service->stop_expecting(*each.worker);
  }
  requeue(wanted_);
}

void RemoteHost::requeue(std::span<const ServiceWorker> workers) {
  // A service's workers are neighbours, so this visits each service once.
  const Service* visited = nullptr;
  for (const ServiceWorker& each : workers) {
    if (std::exchange(visited, each.service) != each.service) each.service->requeue();
  }
}

bool RemoteHost::exchange(Time now, Ledger& ledger) {
  if (channel_ == nullptr) return false;
  const bool fetches = !set_aside_.empty() && channel_->can_read_slice();
  if (fetches) [[unlikely]]
    fetch_slice();
  if (const unsigned work_requests = channel_->post(now); work_requests > 0) {
    ledger.work_requests += work_requests;
    ++ledger.doorbells;
  }
  return channel_->poll(now) || fetches;
}

void RemoteHost::fetch_slice() {
  std::ranges::rotate(set_aside_, set_aside_.begin() + 1);
  Service* const service = workers_[set_aside_.back()].service;
  Worker* const worker = workers_[set_aside_.back()].worker;
  if (service->fetch_slice(*worker)) return;
  worker->rings->batch(0).in_slices = false;
  channel_->take_up(worker->index, std::exchange(worker->set_aside, 0));
  set_aside_.pop_back();
}

unsigned RemoteHost::collect(std::size_t reply_room, Time now) {
  unsigned batches = 0;
  for (; const std::optional<std::uint32_t> index = channel_->next_finished(); ++batches) {
    Service* const service = workers_[*index].service;
    Worker* const worker = workers_[*index].worker;
    const Batch& batch = worker->rings->batch(0);
    if (batch.in_slices) [[unlikely]] {
      // The worker's later batches wait with it, and those of other workers go by.
      channel_->set_aside();
      if (worker->set_aside++ == 0) set_aside_.push_back(*index);
      continue;
    }
    if (batch.wants_replies) {
      if (batch.size > reply_room) break;
      reply_room -= batch.size;
    }
    service->finish_batch(*worker, now);
  }
  return batches;
}

}  // namespace margay::nf
