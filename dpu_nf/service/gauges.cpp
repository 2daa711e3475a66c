// What a service tells of its hosts and workers, and what it makes of their pace.
#include "service/service.hpp"

namespace margay::nf {

Worker& Service::add_worker(std::uint32_t host) {
  std::vector<HostLoad>& hosts = load_.hosts;
  auto share = std::ranges::find_if(
      hosts, [&](const HostLoad& each) { return each.workers > 0 && each.host == host; });
  if (share == hosts.end()) share = std::ranges::find(hosts, 0U, &HostLoad::workers);
  if (share == hosts.end()) share = hosts.insert(share, HostLoad{});
  if (share->workers == 0) *share = {.host = host};
  ++share->workers;
  Worker& worker = workers_.add();
  worker.share = static_cast<std::uint32_t>(share - hosts.begin());
  if (inquiries_) inquiries_->make_room(config_.backlog + workers_.all().size());
  return worker;
}

void Service::retire(Worker& worker) {
  --load_.hosts[worker.share].workers;
  workers_.retire(worker);
}

void Service::read_gauges(Duration longest_queued, Time now) {
  for (HostLoad& host : load_.hosts) {
    host.in_flight = host.overdue_workers = 0;
    host.oldest = {};
  }
  load_.workers_up = workers_.open_count();
  load_.queued = queued_;
  unsigned open_and_busy = 0;
  bool any_overdue = false;
  for (Worker& worker : workers_.all()) {
    if (load_.workers_busy == 0) break;
    if (worker.load() == 0) continue;
    HostLoad& host = load_.hosts[worker.share];
    host.in_flight += worker.rings->requests_held();
    host.oldest = std::max(host.oldest, now - worker.rings->batch(0).staged_at);
    host.overdue_workers += worker.suspended ? 1 : 0;
    open_and_busy += worker.open ? 1 : 0;
    any_overdue |= worker.open && worker.suspended;
  }
  // An idle worker may well be sound, and a DPU that is taken out of service gets no request to show it.
  const auto is_silent = [&](const HostLoad& host) {
    return now - host.finished_at > std::max<Duration>(config_.timeout, std::chrono::seconds{1});
  };
  const auto has_waited = [](const HostLoad& host) { return host.oldest > std::chrono::seconds{1}; };
  load_.stalled = any_overdue && open_and_busy == load_.workers_up &&
                  std::ranges::all_of(load_.hosts, is_silent) && std::ranges::any_of(load_.hosts, has_waited);
  senders_.review(load_.senders, now);
  // A flow's requests must go to its own worker, however slow.
  if (load_.hosts.size() == 1 || workers_.by_flow()) return;
  const bool is_overloaded = guard_.up() || table_.ledger().in_flight > config_.backlog / 2;
  paces_.review(workers_, load_.hosts, {longest_queued, is_overloaded && queued_ > 0, config_.timeout}, now);
}

void Service::report_workers(std::uint32_t service, std::vector<WorkerReport>& reports, Time now) {
  using enum WorkerReport::State;
  for (Worker& worker : workers_.all()) {
    if (worker.retired) continue;
    const bool busy = worker.load() > 0;
    const WorkerReport::State state = !worker.open && !busy            ? kDown
                                      : worker.suspended               ? kOverdue
                                      : busy                           ? kBusy
                                      : worker.paused                  ? kPaused
                                      : worker.pace >= Pace::kSetAside ? kSetAside
                                                                       : kIdle;
    reports.push_back({service, load_.hosts[worker.share].host, worker.ordinal, state,
                       busy ? worker.rings->requests_held() : 0,
                       busy ? now - worker.rings->batch(0).staged_at : Duration{}, worker.requests,
                       worker.serving});
  }
}

}  // namespace margay::nf
