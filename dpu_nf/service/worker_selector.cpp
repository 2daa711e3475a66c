#include "service/worker_selector.hpp"

namespace margay::nf {

Worker& WorkerSelector::add() {
  if (!retired_.empty()) {
    Worker& reused = *retired_.back();
    retired_.pop_back();
    reused.retired = false;
    reused.requests = 0;
    reused.serving = {};
    return reused;
  }
  Worker& worker = workers_.emplace_back();
  worker.ordinal = static_cast<std::uint32_t>(workers_.size() - 1);
  worker.rank = &ranks_.back();
  worker.place_in_rank = worker.rank->insert(worker.rank->end(), &worker);
  return worker;
}

/// A flow's home is among all the configured workers. Failing that, it draws among them until it meets an
/// open one. So a host that leaves or returns moves no flows but its own.
Worker& WorkerSelector::for_flow(std::uint64_t flow) {
  if (const auto home = homes_.home_of(flow, workers_.size()); home && workers_[*home].open)
    return workers_[*home];
  for (std::uint64_t draw = flow * 0x9E3779B97F4A7C15U;; draw = draw * 0xD1342543DE82EF95U + 1) {
    Worker& worker = workers_[(draw >> 32U) * workers_.size() >> 32U];
    if (worker.open) return worker;
  }
}

std::string_view WorkerSelector::description() const {
  const auto worker =
      std::ranges::find_if(workers_, [](const Worker& each) { return each.open && each.description; });
  return worker == workers_.end() ? std::string_view{} : *worker->description;
}

void WorkerSelector::open(Worker& worker, Channel& channel) {
  worker.channel = &channel;
  worker.rings = &channel.rings(worker.index);
  worker.paused = false;
  const ring::Shape& shape = worker.rings->layout().shape;
  roomiest_.room_bytes = std::max(roomiest_.room_bytes, shape.room_bytes);
  roomiest_.room_per_byte = std::max(roomiest_.room_per_byte, shape.room_per_byte);
  expect(worker);
}

void WorkerSelector::expect(Worker& worker) {
  if (!std::exchange(worker.open, true) && ++open_count_ == 1) update_all();
  update(worker);
}

void WorkerSelector::close(Worker& worker) {
  if (!std::exchange(worker.open, false)) return;
  if (--open_count_ == 0) update_all();
  update(worker);
}

void WorkerSelector::suspend(Worker& worker) {
  worker.suspended = true;
  update(worker);
}

void WorkerSelector::detach(Worker& worker) {
  worker.channel = nullptr;
  worker.rings = nullptr;
  worker.suspended = worker.full = worker.has_calls = worker.given_up = worker.probes = false;
  worker.times = {};
  worker.set_aside = worker.may_drop = 0;
  worker.allowance = OverloadGuard::kNoLimit;
  update(worker);
}

void WorkerSelector::note_batch_finished(Worker& worker) {
  const bool busy = worker.load() > 0;
  worker.full = false;
  // A link that has failed may still hand over what it read before.
  if (!busy && worker.channel->failure() == nullptr) worker.suspended = false;
  // One that has just made progress is the best bet, and is not napping.
  place(worker, worker.pace == Pace::kQuick);
}

void WorkerSelector::update_all() {
  for (Worker& worker : workers_) update(worker);
}

}  // namespace margay::nf
