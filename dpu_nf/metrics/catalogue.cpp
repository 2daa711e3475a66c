#include "metrics/catalogue.hpp"

#include <limits>

#include "base/log.hpp"
#include "metrics/reasons.hpp"

namespace margay::nf {
namespace {

using enum MetricType;
using enum AtExit;

constexpr double kMicrosecondsPerSecond = 1e6;
constexpr std::uint64_t kLargestBatch = 256;

/// Builds the list: `metric` begins an entry, and the other calls give it its series.
class Catalogue {
 public:
  Catalogue& metric(std::string name, MetricType type, AtExit at_exit, std::string help) {
    metrics.push_back({std::move(name), type, std::move(help), at_exit, {}});
    return *this;
  }

  void add(Labels labels, auto value) {
    metrics.back().series.push_back({std::move(labels), static_cast<double>(value)});
  }

  /// One series for each of `subjects`, of the value that `value_at` gives for its index.
  void each(const std::vector<Labels>& subjects, const auto& value_at) {
    for (std::size_t i = 0; i < subjects.size(); ++i) add(subjects[i], value_at(i));
  }

  void add_histogram(const Labels& labels, const Histogram& histogram, std::size_t bounds, double per_unit) {
    add(labels, static_cast<double>(histogram.sum) / per_unit);
    std::vector<Series::Bucket>& buckets = metrics.back().series.back().buckets;
    buckets.reserve(bounds + 1);
    double at_most = 0;
    for (std::size_t i = 0; i < histogram.counts.size(); ++i) {
      at_most += static_cast<double>(histogram.counts[i]);
      if (i < bounds) buckets.push_back({static_cast<double>(Histogram::bound(i)) / per_unit, at_most});
    }
    buckets.push_back({std::numeric_limits<double>::infinity(), at_most});
  }

  std::vector<Metric> metrics;
};

void add_ledger(Catalogue& list, const std::vector<Labels>& services, const Ledger& total) {
  const auto field = [&](std::uint64_t ServiceLedger::*member) {
    return [&total, member](std::size_t i) { return total.services[i].*member; };
  };
  list.metric("margay_requests_total", kCounter, kAlways,
              "Messages received for the service, over every transport.")
      .each(services, field(&ServiceLedger::requests));
  list.metric("margay_replies_total", kCounter, kAlways, "Requests answered with the kernel's reply.")
      .each(services, field(&ServiceLedger::replies));
  list.metric("margay_one_way_total", kCounter, kAlways, "Requests that ran and needed no reply.")
      .each(services, field(&ServiceLedger::one_way));
  list.metric("margay_dropped_total", kCounter, kUnlessZero, "Requests that failed or were refused.");
  for (std::size_t i = 0; i < services.size(); ++i) {
    for (std::size_t reason = 0; reason < kReasons.size(); ++reason) {
      list.add({services[i].front(), {"reason", kReasons[reason].name}},
               total.services[i].dropped.counts[reason]);
    }
  }
  list.metric("margay_in_flight", kGauge, kAlways, "Requests that are queued or at a host.")
      .each(services, field(&ServiceLedger::in_flight));
}

void add_loads(Catalogue& list, const std::vector<Labels>& services, const config::Config& config,
               const Ledger& total) {
  std::vector<unsigned> workers(services.size());
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) workers[rings.service] += rings.count;
  }
  list.metric("margay_queued_requests", kGauge, kOmitted, "Requests that wait for a worker.")
      .each(services, [&](std::size_t i) { return total.loads[i].queued; });
  list.metric("margay_workers", kGauge, kOmitted, "Workers that the config asks for.")
      .each(services, [&](std::size_t i) { return workers[i]; });
  list.metric("margay_workers_up", kGauge, kOmitted, "Workers that take new requests.")
      .each(services, [&](std::size_t i) { return total.loads[i].workers_up; });
  list.metric("margay_workers_busy", kGauge, kOmitted, "Workers that hold a batch.")
      .each(services, [&](std::size_t i) { return total.loads[i].workers_busy; });

  list.metric("margay_express_requests_total", kCounter, kUnlessZero,
              "Requests that went by a worker's express slots.")
      .each(services, [&](std::size_t i) { return total.loads[i].express; });
  list.metric("margay_gathered_requests_total", kCounter, kUnlessZero,
              "Requests whose bodies the NIC took straight from their frames.")
      .each(services, [&](std::size_t i) { return total.loads[i].gathered; });
  list.metric("margay_service_stalled", kGauge, kOmitted, "1 while the service's workers make no progress.")
      .each(services, [&](std::size_t i) { return total.loads[i].stalled; });
  list.metric("margay_heaviest_sender_share", kGauge, kOmitted,
              "The share of recent requests that came from the heaviest address.")
      .each(services, [&](std::size_t i) { return total.loads[i].senders.share_of_heaviest(); });
  const auto histograms = [&](Histogram ServiceLoad::*member, std::size_t bounds, double per_unit) {
    for (std::size_t i = 0; i < services.size(); ++i) {
      list.add_histogram(services[i], total.loads[i].*member, bounds, per_unit);
    }
  };
  list.metric("margay_batch_requests", kHistogram, kOmitted, "Requests in a batch.");
  histograms(&ServiceLoad::batch_requests, Histogram::bucket_of(kLargestBatch) + 1, 1);
  list.metric("margay_queued_seconds", kHistogram, kOmitted,
              "Time from a request's arrival until it is posted.");
  histograms(&ServiceLoad::queued_us, Histogram::kBounds, kMicrosecondsPerSecond);
  list.metric("margay_at_host_seconds", kHistogram, kOmitted,
              "Time from posting a request until its result has been read.");
  histograms(&ServiceLoad::at_host_us, Histogram::kBounds, kMicrosecondsPerSecond);
}

void add_hosts(Catalogue& list, const config::Config& config, const Ledger& total) {
  std::vector<Labels> places;
  std::vector<const HostLoad*> hosts;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    for (const HostLoad& host : total.loads[i].hosts) {
      places.push_back({{"service", config.services[i].name}, {"host", config.hosts[host.host].name}});
      hosts.push_back(&host);
    }
  }
  list.metric("margay_host_requests_total", kCounter, kOmitted,
              "Requests that the host's workers have finished.")
      .each(places, [&](std::size_t i) { return hosts[i]->requests; });
  list.metric("margay_host_batches_total", kCounter, kOmitted, "The batches that those came in.")
      .each(places, [&](std::size_t i) { return hosts[i]->batches; });
  list.metric("margay_host_service_seconds_total", kCounter, kOmitted,
              "The time that those took, each from when it was first in line at its worker.")
      .each(places, [&](std::size_t i) { return seconds(hosts[i]->serving); });
  list.metric("margay_host_in_flight", kGauge, kOmitted,
              "Requests that the host holds, overdue ones included.")
      .each(places, [&](std::size_t i) { return hosts[i]->in_flight; });
  list.metric("margay_host_oldest_seconds", kGauge, kOmitted, "How long it has held the oldest.")
      .each(places, [&](std::size_t i) { return seconds(hosts[i]->oldest); });
  list.metric("margay_host_overdue_workers", kGauge, kOmitted,
              "Its workers that still hold a request which has timed out.")
      .each(places, [&](std::size_t i) { return hosts[i]->overdue_workers; });
  list.metric("margay_host_set_aside", kGauge, kOmitted,
              "1 while it is so much slower than another that it is spared requests.")
      .each(places, [&](std::size_t i) { return hosts[i]->set_aside; });
}

void add_connections(Catalogue& list, const config::Config& config, const Ledger& total) {
  std::vector<Labels> services;
  std::vector<const ConnectionLedger*> ledgers;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    if (!config.services[i].takes_connections()) continue;
    services.push_back({{"service", config.services[i].name}});
    ledgers.push_back(&total.loads[i].connections);
  }
  if (services.empty()) return;
  list.metric("margay_connections_total", kCounter, kAlways,
              "Connections that clients began, refused ones included.")
      .each(services, [&](std::size_t i) { return ledgers[i]->begun; });
  list.metric("margay_connections_closed_total", kCounter, kUnlessZero,
              "Connections that ended or were refused.");
  for (std::size_t i = 0; i < services.size(); ++i) {
    for (std::size_t reason = 0; reason < kClosings.size(); ++reason)
      list.add({services[i].front(), {"reason", kClosings[reason].name}}, ledgers[i]->closed.counts[reason]);
  }
  list.metric("margay_connections", kGauge, kAlways, "Connections that are open.")
      .each(services, [&](std::size_t i) { return ledgers[i]->open; });
  list.metric("margay_backlog_bytes", kGauge, kAlways, "Memory that connections hold, or have been promised.")
      .each(services, [&](std::size_t i) { return ledgers[i]->backlog_bytes; });
}

void add_ticks(Catalogue& list, const config::Config& config, const Ledger& total) {
  if (std::ranges::none_of(config.services,
                           [](const config::Service& each) { return each.tick.has_value(); }))
    return;
  list.metric("margay_ticks_total", kCounter, kUnlessZero, "Ticks of the service's workers that have ended.");
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    if (!config.services[i].tick) continue;
    const ServiceLedger& ticks = total.loads[i].ticks;
    const std::uint64_t skipped = ticks.dropped[Drop::kBusy];
    for (const auto& [result, count] : {std::pair{"sent", ticks.replies},
                                        {"no_reply", ticks.one_way},
                                        {"skipped", skipped},
                                        {"failed", ticks.dropped.sum() - skipped}})
      list.add({{"service", config.services[i].name}, {"result", result}}, count);
  }
}

void add_peers(Catalogue& list, const config::Config& config, const Ledger& total) {
  std::vector<Labels> peers;
  std::vector<const PeerLedger*> ledgers;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    for (std::size_t peer = 0; peer < total.loads[i].peers.size(); ++peer) {
      peers.push_back({{"service", config.services[i].name}, {"peer", config.services[i].peers[peer].name}});
      ledgers.push_back(&total.loads[i].peers[peer]);
    }
  }
  if (peers.empty()) return;
  list.metric("margay_peer_questions_total", kCounter, kAlways, "Questions that the kernel put to the peer.")
      .each(peers, [&](std::size_t i) { return ledgers[i]->questions; });
  list.metric("margay_peer_answers_total", kCounter, kUnlessZero, "Questions that have ended.");
  for (std::size_t i = 0; i < peers.size(); ++i) {
    for (std::size_t result = 0; result < kHeard.size(); ++result)
      list.add({peers[i][0], peers[i][1], {"result", kHeard[result].name}}, ledgers[i]->heard.counts[result]);
  }
  list.metric("margay_peer_open_questions", kGauge, kAlways, "Questions that wait for the peer.")
      .each(peers, [&](std::size_t i) { return ledgers[i]->questions - ledgers[i]->heard.sum(); });
  list.metric("margay_peer_connections_total", kCounter, kOmitted,
              "TCP connections that were made to the peer.")
      .each(peers, [&](std::size_t i) { return ledgers[i]->connections; });
  list.metric("margay_peer_up", kGauge, kOmitted, "0 from when the peer fails until it is heard from again.")
      .each(peers, [&](std::size_t i) { return ledgers[i]->up; });
}

void add_kernels(Catalogue& list, const Reading& reading) {
  const auto add_all = [&](const std::vector<HostCount>& counts) {
    for (const HostCount& count : counts)
      list.add({{"service", count.service}, {"host", count.host}}, count.value);
  };
  if (!reading.state_resets.empty()) {
    list.metric("margay_state_resets_total", kCounter, kOmitted,
                "Times that a new connection cleared the state of the service's workers.");
    add_all(reading.state_resets);
  }
  for (const auto& [name, counter] : reading.kernel_counters) {
    list.metric("margay_kernel_" + name + "_total", kCounter, kOmitted, counter.help);
    add_all(counter.values);
  }
}

void add_health(Catalogue& list, const Reading& reading) {
  std::vector<Labels> places;
  for (const Health& each : reading.health)
    places.push_back({{"service", each.service}, {"host", each.host}});
  list.metric("margay_service_faults_total", kCounter, kUnlessZero,
              "Times that the service's kernel crashed or hung, or may have.")
      .each(places, [&](std::size_t i) { return reading.health[i].faults; });
  list.metric("margay_service_held_off_seconds", kGauge, kOmitted,
              "The delay for which the host holds the service off, or 0.")
      .each(places, [&](std::size_t i) { return seconds(reading.health[i].held_off_for); });
  list.metric("margay_service_info", kGauge, kOmitted, "Always 1; the labels say what the host serves.");
  for (const Health& each : reading.health) {
    if (!each.digest.empty())
      list.add({{"service", each.service},
                {"host", each.host},
                {"backend", each.backend},
                {"digest", each.digest}},
               1);
  }
  list.metric("margay_config_reloads_total", kCounter, kUnlessZero, "Reloads of margay-nf and of its hosts.");
  list.add({{"result", "ok"}}, reading.reloads.ok);
  list.add({{"result", "failed"}}, reading.reloads.failed);
}

void add_groups(Catalogue& list, const config::Config& config, const std::vector<Ledger>& ledgers) {
  std::vector<Labels> groups;
  for (const config::Group& group : config.groups) groups.push_back({{"queue", std::to_string(group.queue)}});
  list.metric("margay_group_requests_total", kCounter, kAlways, "Requests that the group received.")
      .each(groups, [&](std::size_t i) {
        std::uint64_t requests = ledgers[i].retired_requests;
        for (const ServiceLedger& service : ledgers[i].services) requests += service.requests;
        return requests;
      });
  list.metric("margay_lcore_seconds_total", kCounter, kOmitted, "Time that the group's loop has run.")
      .each(groups, [&](std::size_t i) { return seconds(ledgers[i].running); });
  list.metric("margay_lcore_busy_seconds_total", kCounter, kOmitted,
              "Time in passes of the loop that found work.")
      .each(groups, [&](std::size_t i) { return seconds(ledgers[i].busy); });
  list.metric("margay_lcore_longest_pause_seconds", kGauge, kOmitted,
              "The longest that the loop has stood still in the last minute or two.")
      .each(groups, [&](std::size_t i) { return seconds(ledgers[i].longest_pause); });
}

void add_links(Catalogue& list, const config::Config& config, const Reading& reading, const Ledger& total) {
  list.metric("margay_link_up", kGauge, kOmitted, "1 while the host is connected.");
  for (const auto& [index, up] : reading.hosts_up) {
    const config::Host& host = config.hosts[index];
    list.add({{"host", host.name}, {"link", host.link == config::LinkKind::kShm ? "shm" : "verbs"}}, up);
  }
  list.metric("margay_link_reconnections_total", kCounter, kUnlessZero,
              "Times that the host came back after it was down.");
  for (const auto& [host, count] : reading.reconnections) list.add({{"host", host}}, count);
  list.metric("margay_work_requests_total", kCounter, kAlways, "Work requests that the links posted.")
      .add({}, total.work_requests);
  list.metric("margay_doorbells_total", kCounter, kAlways, "Chains of work requests that the links posted.")
      .add({}, total.doorbells);
}

void add_port(Catalogue& list, const std::optional<PortCounters>& port, const Ledger& total) {
  list.metric("margay_other_frames_total", kCounter, kUnlessZero, "Frames that were no request.");
  for (std::size_t kind = 0; kind < kFrameKinds.size(); ++kind) {
    list.add({{"kind", kFrameKinds[kind]}}, total.frames.counts[kind]);
  }
  if (!port) return;
  list.metric("margay_port_missed_total", kCounter, kAlways,
              "Frames that found a receive queue or socket full.")
      .add({}, port->missed);
  if (!port->has_mbufs) {
    list.metric("margay_linux_reassembly_failures_total", kCounter, AtExit::kOmitted,
                "Times that Linux could not join IP fragments, for any program in this network namespace.")
        .add({}, port->reassembly_failures);
    return;
  }
  list.metric("margay_port_no_mbuf_total", kCounter, kAlways, "Times that the driver could get no mbuf.")
      .add({}, port->no_mbuf);
  list.metric("margay_mbufs_in_use", kGauge, kAlways, "Packet buffers held, the port's own queues included.")
      .add({}, port->mbufs_in_use);
}

}  // namespace

std::vector<Metric> catalogue(const config::Config& config, const Reading& reading) {
  const Ledger total = sum(reading.groups);
  std::vector<Labels> services;
  for (const config::Service& service : config.services) services.push_back({{"service", service.name}});

  Catalogue list;
  add_ledger(list, services, total);
  add_loads(list, services, config, total);
  add_hosts(list, config, total);
  add_connections(list, config, total);
  add_ticks(list, config, total);
  add_peers(list, config, total);
  add_kernels(list, reading);
  add_health(list, reading);
  add_groups(list, config, reading.groups);
  add_links(list, config, reading, total);
  add_port(list, reading.port, total);
  list.metric("margay_log_lines_dropped_total", kCounter, kUnlessZero, "Log lines that no reader took.")
      .add({}, dropped_log_lines());
  list.metric("margay_ready", kGauge, kOmitted, "1 while /healthz answers 200.")
      .add({}, !why_not_healthy(config, reading));
  list.metric("margay_uptime_seconds", kGauge, kOmitted, "Time since the counters began.")
      .add({}, seconds(reading.uptime));
  list.metric("margay_build_info", kGauge, kOmitted, "Always 1; the label has the version.")
      .add({{"version", MARGAY_VERSION}}, 1);
  return std::move(list.metrics);
}

}  // namespace margay::nf
