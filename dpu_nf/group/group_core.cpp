#include "group/group_core.hpp"

#include <algorithm>

namespace margay::nf {
namespace {

std::size_t total_backlog(const config::Config& config) {
  std::size_t total = 0;
  for (const config::Service& service : config.services) total += service.name.empty() ? 0 : service.backlog;
  return total;
}

}  // namespace

GroupCore::GroupCore(const config::Config& config, const config::Group& group, std::uint32_t longest_reply,
                     const MakePeer& make)
    : ledger_{0},
      outbox_{0},
      by_port_(std::size_t{1} << 16U),
      longest_reply_{longest_reply},
      make_peer_{make},
      snapshot_{0} {
  // Services point into these, and control threads at the hosts. A reload may add as many as it removes.
  ledger_.services.reserve(std::size_t{2} * config::kMaxServices);
  ledger_.loads.reserve(std::size_t{2} * config::kMaxServices);
  hosts_.reserve(std::size_t{2} * config::kMaxHosts);
  add_new_services(config);
  add_new_hosts(config);
  for (const config::Rings& rings : group.rings) {
    for (unsigned i = 0; i < rings.count; ++i) hosts_[rings.host].add_worker(*services_[rings.service]);
  }
  begin_conversations();
  snapshot_ = ledger_;
}

void GroupCore::add_new_services(const config::Config& config) {
  const std::size_t count = config.services.size();
  services_.resize(count);
  ledger_.services.resize(count);
  ledger_.loads.resize(count);
  with_queues_.reserve(count);
  outbox_.make_room(total_backlog(config) + kMostPacketsPerPass);
  for (std::size_t i = 0; i < count; ++i) {
    if (services_[i] || config.services[i].name.empty()) continue;
    services_[i] = std::make_unique<Service>(config, i, longest_reply_, ledger_, outbox_);
    if (const auto port = config.services[i].udp_port) by_port_[*port] = services_[i].get();
  }
}

void GroupCore::add_new_hosts(const config::Config& config) {
  while (hosts_.size() < config.hosts.size()) hosts_.emplace_back(static_cast<std::uint32_t>(hosts_.size()));
}

void GroupCore::begin_conversations() {
  for (const std::unique_ptr<Service>& service : services_) {
    if (!service || service->workers().all().empty() ||
        (!service->config().tick && service->config().peers.empty()))
      continue;
    if (!conversations_) conversations_ = std::make_unique<Conversations>();
    conversations_->add(*service, make_peer_);
  }
}

void GroupCore::take_connections(const config::Config& config, const config::Group& group,
                                 Listeners& listeners) {
  for (const config::Rings& rings : group.rings) {
    if (!config.services[rings.service].takes_connections()) continue;
    if (!streams_) streams_ = std::make_unique<Streams>();
    streams_->add(rings.service, *services_[rings.service], ledger_.loads[rings.service].connections,
                  listeners, group.queue);
  }
}

void GroupCore::dismiss(std::size_t service) {
  if (const auto port = services_[service]->config().udp_port) by_port_[*port] = nullptr;
  services_[service]->stop_ticking();
  if (streams_) streams_->dismiss(service);
  const std::scoped_lock lock{snapshot_mutex_};
  snapshot_ = ledger_;
}

bool GroupCore::is_done(const Ledger& snapshot, std::size_t service) {
  const ServiceLoad& load = snapshot.loads[service];
  return snapshot.services[service].in_flight + load.ticks.in_flight + load.connections.open == 0;
}

void GroupCore::follow_config(const config::Config& config, const config::Group& group,
                              std::span<const std::size_t> hosts, std::span<const std::size_t> removed) {
  add_new_services(config);
  add_new_hosts(config);
  for (const std::size_t host : hosts) {
    std::vector<Service*> wanted;
    for (const config::Rings& rings : group.rings) {
      if (rings.host == host) wanted.insert(wanted.end(), rings.count, services_[rings.service].get());
    }
    hosts_[host].gain_workers(wanted, Clock::now());
  }
  for (const std::size_t host : hosts) hosts_[host].shed_workers();
  for (const std::size_t index : removed) {
    if (streams_) streams_->remove(index);
    if (conversations_) conversations_->remove(*services_[index]);
    services_[index].reset();
    ledger_.retired_requests += std::exchange(ledger_.services[index], {}).requests;
    ledger_.loads[index] = {};
  }
  begin_conversations();
  for (const std::unique_ptr<Service>& service : services_) {
    if (service) service->reread_config();
  }
  if (streams_) streams_->expel_strangers();
  list_queues();
  const std::scoped_lock lock{snapshot_mutex_};
  report_workers(Clock::now());
  snapshot_ = ledger_;
}

Ledger GroupCore::snapshot() const {
  const std::scoped_lock lock{snapshot_mutex_};
  return snapshot_;
}

std::vector<WorkerReport> GroupCore::worker_reports() const {
  const std::scoped_lock lock{snapshot_mutex_};
  return worker_reports_;
}

/// A pause stays in the ledger for one to two minutes, so that a scrape each minute sees it.
void GroupCore::age_pauses(Time now) {
  if (now >= next_pause_period_) {
    next_pause_period_ = now + std::chrono::minutes{1};
    // A pause may itself have outlasted the period, and has then yet to be shown.
    ledger_.longest_pause = std::exchange(longest_pause_, {});
  }
  ledger_.longest_pause = std::max(ledger_.longest_pause, longest_pause_);
}

/// The snapshot's lock must be held.
void GroupCore::report_workers(Time now) {
  next_worker_reports_ = now + std::chrono::milliseconds{100};
  worker_reports_.clear();
  for (std::uint32_t i = 0; i < services_.size(); ++i) {
    if (services_[i]) services_[i]->report_workers(i, worker_reports_, now);
  }
}

void GroupCore::do_housekeeping(Time now) {
  halt_.obey();
  next_housekeeping_ = halt_.pending() ? now : now + std::chrono::milliseconds{1};
  last_seen_.store(now, std::memory_order_relaxed);
  // The pass in which it stops receiving has yet to take what the edge kept back.
  const bool was_receiving = std::exchange(receiving_, receiving_wanted_);
  if (streams_) streams_->keep_house(now, receiving_);
  if (conversations_) conversations_->keep_house();
  at_rest_ = !was_receiving && !receiving_ && !holds_requests() && !(streams_ && streams_->has_connections());
  age_pauses(now);
  if (const std::unique_lock lock{snapshot_mutex_, std::try_to_lock}) {
    snapshot_ = ledger_;
    if (now >= next_worker_reports_) report_workers(now);
  }
  for (RemoteHost& host : hosts_) host.follow_handoff(now);
  for (const std::unique_ptr<Service>& service : services_) {
    if (service) service->keep_house(now, edge_is_backed_up_);
  }
  list_queues();
}

void GroupCore::list_queues() {
  with_queues_.clear();
  for (const std::unique_ptr<Service>& service : services_) {
    if (service && service->has_queued()) with_queues_.push_back(service.get());
  }
}

}  // namespace margay::nf
