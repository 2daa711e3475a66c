#include "group/group_core.hpp"

#include <algorithm>

namespace margay::nf {

std::size_t total_backlog(const config::Config& config) {
  std::size_t total = 0;
  for (const config::Service& service : config.services) total += service.backlog;
  return total;
}

GroupCore::GroupCore(const config::Config& config, const config::Group& group)
    : ledger_{config.services.size()},
      outbox_{total_backlog(config) + kMostFramesPerPass},
      by_udp_port_(std::size_t{1} << 16U),
      lanes_(config.hosts.size()),
      snapshot_{ledger_} {
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    const config::Service& service = config.services[i];
    by_udp_port_[service.udp_port] = &dispatchers_.emplace_back(config.network, service, ledger_.services[i],
                                                                ledger_.loads[i], ledger_.frames, outbox_);
  }
  for (const config::Rings& rings : group.rings) {
    for (unsigned i = 0; i < rings.count; ++i) lanes_[rings.host].add_worker(dispatchers_[rings.service]);
  }
  with_queues_.reserve(dispatchers_.size());
}

Ledger GroupCore::snapshot() const {
  const std::scoped_lock lock{snapshot_mutex_};
  return snapshot_;
}

void GroupCore::do_housekeeping(Time now) {
  next_housekeeping_ = now + std::chrono::milliseconds{1};
  receiving_ = receiving_wanted_;
  at_rest_ = !receiving_ && std::ranges::all_of(ledger_.services, [](const ServiceLedger& service) {
    return service.in_flight == 0;
  });
  if (const std::unique_lock lock{snapshot_mutex_, std::try_to_lock}) snapshot_ = ledger_;
  for (RemoteHost& lane : lanes_) lane.follow_handoff();
  with_queues_.clear();
  for (Dispatcher& dispatcher : dispatchers_) {
    dispatcher.keep_house(now);
    if (dispatcher.has_queued()) with_queues_.push_back(&dispatcher);
  }
}

void GroupCore::admit(std::span<const Datagram> datagrams, Time now) {
  while (!datagrams.empty()) {
    if (Dispatcher* dispatcher = by_udp_port_[datagrams.front().service_port]) {
      const bool listed = dispatcher->has_queued();
      datagrams = dispatcher->admit(datagrams, now);
      if (!listed && dispatcher->has_queued()) with_queues_.push_back(dispatcher);
    } else {
      const Datagram& stray = datagrams.front();
      ++ledger_.frames[intact(stray.payload, stray.header_sum) ? Frame::kNoService : Frame::kBadChecksum];
      outbox_.release(stray.origin);
      datagrams = datagrams.subspan(1);
    }
  }
}

unsigned GroupCore::stage_batches(Time now) {
  unsigned batches = 0;
  for (Dispatcher* dispatcher : with_queues_) batches += dispatcher->stage(now);
  std::erase_if(with_queues_, [](const Dispatcher* dispatcher) { return !dispatcher->has_queued(); });
  return batches;
}

unsigned GroupCore::exchange_with_hosts(Time now) {
  unsigned work = 0;
  for (RemoteHost& lane : lanes_) work += lane.exchange(now, ledger_);
  return work;
}

void GroupCore::settle_outbox(std::size_t sent) {
  for (const Reply& unsent : outbox_.replies().subspan(sent)) {
    if (unsent.account == nullptr) continue;
    --unsent.account->replies;
    ++unsent.account->dropped[Drop::kTxFull];
  }
  outbox_.clear();
}

}  // namespace margay::nf
