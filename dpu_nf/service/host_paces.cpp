#include "service/host_paces.hpp"

namespace margay::nf {
namespace {

using namespace std::chrono_literals;

// How much longer than the quickest a host may take, in quarters and in time.
constexpr int kLaggingQuarters = 5;
constexpr Duration kLaggingMargin = 5us;
constexpr int kSlowQuarters = 12;
constexpr Duration kSlowMargin = 100us;

constexpr Duration kProbeEvery = 100ms;
/// One that is set aside also waits for so many requests to the others, or for this long.
constexpr std::uint64_t kRequestsPerProbe = 256;
constexpr Duration kLongestUnprobed = 60s;

}  // namespace

/// One slow sample may be a hiccup, so it takes two. One quick sample shows that a host has recovered.
void HostPaces::measure(Host& host, const HostLoad& load) {
  const HostLoad before = std::exchange(host.seen, load);
  if (load.batches <= before.batches || load.requests <= before.requests) return;
  const Duration serving = load.serving - before.serving;
  const Times sample{serving / static_cast<Duration::rep>(load.batches - before.batches),
                     serving / static_cast<Duration::rep>(load.requests - before.requests)};
  const Times last = std::exchange(host.last_sample, sample);
  host.has_two_samples = host.times.has_value();
  if (!host.times || host.times->exceed(sample, kSlowQuarters, kSlowMargin)) {
    host.times = sample;
    return;
  }
  host.times->batch += (std::min(sample.batch, last.batch) - host.times->batch) / 4;
  host.times->request += (std::min(sample.request, last.request) - host.times->request) / 4;
}

/// A host that has finished nothing for a while is at least that slow, though it has given no sample.
HostPaces::Times HostPaces::times_of(const Host& host) {
  return host.times && host.times->batch >= host.silence.batch ? *host.times : host.silence;
}

Pace HostPaces::pace_of(const Host& host, const Times& quickest, const Pressure& pressure) {
  const auto is_slow = [&](const Times& times) { return times.exceed(quickest, kSlowQuarters, kSlowMargin); };
  const Times times = times_of(host);
  if ((host.has_two_samples && host.times && is_slow(*host.times)) ||
      (host.is_silent() && is_slow(host.silence))) {
    const bool would_help = times.batch < pressure.timeout / 2 &&
                            (pressure.is_overloaded || pressure.longest_queued > times.batch);
    return would_help ? Pace::kSpare : Pace::kSetAside;
  }
  return times.exceed(quickest, kLaggingQuarters, kLaggingMargin) ? Pace::kLagging : Pace::kQuick;
}

void HostPaces::survey(WorkerSelector& workers, std::span<const HostLoad> loads, Time now) {
  for (Host& host : hosts_) {
    host.usable = host.awaits_probe = false;
    host.idle = nullptr;
    host.silent_workers = 0;
    host.silence = {};
  }
  for (Worker& worker : workers.all()) {
    if (!worker.open || worker.channel == nullptr || worker.paused) continue;
    Host& host = hosts_[worker.share];
    if (worker.load() > 0) {
      const Batch& batch = worker.rings->batch(0);
      if (const Time began = std::max(batch.staged_at, worker.finished_at);
          began >= loads[worker.share].finished_at) {
        ++host.silent_workers;
        if (now - began > host.silence.batch) host.silence = {now - began, (now - began) / batch.size};
      }
    }
    if (worker.suspended) continue;
    host.usable = true;
    host.awaits_probe |= worker.probes;
    if (host.idle == nullptr && worker.load() == 0) host.idle = &worker;
  }
}

void HostPaces::probe_if_due(WorkerSelector& workers, Host& host, std::uint64_t all_requests, bool is_urgent,
                             Time now) {
  if (host.awaits_probe || host.seen.finished_at > host.probed_at) {
    host.probed_at = now;
    host.requests_at_probe = all_requests;
    return;
  }
  const Duration unprobed = now - host.probed_at;
  const bool others_have_had_enough =
      is_urgent || all_requests - host.requests_at_probe >= kRequestsPerProbe || unprobed > kLongestUnprobed;
  const bool is_new = !host.times && host.silent_workers == 0;
  if (host.idle == nullptr ||
      (!is_new && (unprobed < kProbeEvery || (host.pace >= Pace::kSetAside && !others_have_had_enough))))
    return;
  host.probed_at = now;
  host.requests_at_probe = all_requests;
  host.idle->probes = true;
  workers.update(*host.idle);
}

void HostPaces::review(WorkerSelector& workers, std::span<HostLoad> hosts, const Pressure& pressure,
                       Time now) {
  hosts_.resize(hosts.size());
  survey(workers, hosts, now);
  std::optional<Times> quickest;
  std::uint64_t all_requests = 0;
  unsigned usable = 0;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    Host& host = hosts_[i];
    measure(host, hosts[i]);
    all_requests += hosts[i].requests;
    usable += host.usable ? 1U : 0U;
    // Silence says only how slow a host is at least.
    if (host.usable && host.times && (!quickest || times_of(host).batch < quickest->batch))
      quickest = times_of(host);
  }

  for (std::size_t i = 0; i < hosts.size(); ++i) {
    Host& host = hosts_[i];
    host.pace = quickest ? pace_of(host, *quickest, pressure) : Pace::kQuick;
    hosts[i].set_aside = host.pace >= Pace::kSetAside;
    if (usable > 1) probe_if_due(workers, host, all_requests, pressure.is_overloaded, now);
  }
  for (Worker& worker : workers.all()) {
    if (const Pace pace = hosts_[worker.share].pace; std::exchange(worker.pace, pace) != pace)
      workers.update(worker);
  }
}

}  // namespace margay::nf
