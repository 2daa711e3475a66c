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
  if (!host.times || host.times->exceed(sample, kSlowQuarters, kSlowMargin)) {
    host.times = sample;
    return;
  }
  host.times->batch += (std::min(sample.batch, last.batch) - host.times->batch) / 4;
  host.times->request += (std::min(sample.request, last.request) - host.times->request) / 4;
}

/// A host that has finished nothing for a while is at least that slow, though it has given no sample.
std::optional<HostPaces::Times> HostPaces::times_of(const Host& host, const HostLoad& load, Time now) {
  if (load.in_flight == 0) return host.times;
  const Duration silence = std::min(load.oldest, now - load.finished_at);
  const Times least{silence, silence / static_cast<Duration::rep>(load.in_flight)};
  return host.times && host.times->batch >= least.batch ? host.times : least;
}

void HostPaces::survey(WorkerSelector& workers) {
  for (Host& host : hosts_) {
    host.usable = host.awaits_probe = false;
    host.idle = nullptr;
  }
  for (Worker& worker : workers.all()) {
    if (!worker.open || worker.channel == nullptr || worker.paused || worker.suspended) continue;
    Host& host = hosts_[worker.share];
    host.usable = true;
    host.awaits_probe |= worker.probes;
    if (host.idle == nullptr && worker.load() == 0) host.idle = &worker;
  }
}

void HostPaces::probe_if_due(WorkerSelector& workers, Host& host, std::uint64_t all_requests, Time now) {
  if (host.awaits_probe || host.seen.in_flight > 0 || host.seen.finished_at > host.probed_at) {
    host.probed_at = now;
    host.requests_at_probe = all_requests;
    return;
  }
  const Duration unprobed = now - host.probed_at;
  const bool others_have_had_enough =
      all_requests - host.requests_at_probe >= kRequestsPerProbe || unprobed > kLongestUnprobed;
  if (host.idle == nullptr ||
      (host.times && (unprobed < kProbeEvery || (host.pace >= Pace::kSetAside && !others_have_had_enough))))
    return;
  host.idle->probes = true;
  workers.update(*host.idle);
}

void HostPaces::review(WorkerSelector& workers, std::span<HostLoad> hosts, const Pressure& pressure,
                       Time now) {
  hosts_.resize(hosts.size());
  survey(workers);
  std::optional<Times> quickest;
  std::uint64_t all_requests = 0;
  unsigned usable = 0;
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    measure(hosts_[i], hosts[i]);
    all_requests += hosts[i].requests;
    usable += hosts_[i].usable ? 1U : 0U;
    // Silence says only how slow a host is at least.
    const std::optional<Times> times =
        hosts_[i].usable && hosts_[i].times ? times_of(hosts_[i], hosts[i], now) : std::nullopt;
    if (times && (!quickest || times->batch < quickest->batch)) quickest = times;
  }

  for (std::size_t i = 0; i < hosts.size(); ++i) {
    Host& host = hosts_[i];
    const std::optional<Times> times = quickest ? times_of(host, hosts[i], now) : std::nullopt;
    host.pace =
        times && times->exceed(*quickest, kLaggingQuarters, kLaggingMargin) ? Pace::kLagging : Pace::kQuick;
    if (times && times->exceed(*quickest, kSlowQuarters, kSlowMargin)) {
      const bool would_help = times->batch < pressure.timeout / 2 &&
                              (pressure.is_overloaded || pressure.longest_queued > times->batch);
      host.pace = would_help ? Pace::kSpare : Pace::kSetAside;
    }
    hosts[i].set_aside = host.pace >= Pace::kSetAside;
    if (usable > 1) probe_if_due(workers, host, all_requests, now);
  }
  for (Worker& worker : workers.all()) {
    if (const Pace pace = hosts_[worker.share].pace; std::exchange(worker.pace, pace) != pace)
      workers.update(worker);
  }
}

}  // namespace margay::nf
