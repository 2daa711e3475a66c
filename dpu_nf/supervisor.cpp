#include "supervisor.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/program.hpp"
#include "base/timeout_extension.hpp"
#include "config/changes.hpp"
#include "metrics/report.hpp"

namespace margay::nf {
namespace {

using std::chrono::milliseconds;

constexpr Duration kFirstAttemptLimit = std::chrono::seconds{2};
constexpr Duration kWarningInterval = std::chrono::seconds{1};
constexpr Duration kStalledAfter = std::chrono::seconds{5};

/// Turns the index that something has in a running DPU into its place in the file. False if it has left the
/// file.
bool renumber(std::uint32_t& index, std::span<const std::size_t> places) {
  index = static_cast<std::uint32_t>(std::ranges::find(places, index) - places.begin());
  return index < places.size();
}

}  // namespace

Supervisor::Supervisor(LiveConfig& live, DataPlane plane)
    : live_{live}, plane_{std::move(plane)}, first_plans_{Hosts::plans_for(live.config(), plane_.groups)} {
  for (std::size_t service = 0; service < live.config().services.size(); ++service) limit_rate(service);
  warned_of_.config = live.arrangement().as_read;
  warned_of_.groups.emplace_back(live.config().services.size());
}

Duration Supervisor::run() {
  struct StopHosts {
    void operator()(Hosts* hosts) const { hosts->stop(); }
  };
  const std::unique_ptr<Hosts, StopHosts> while_the_groups_run{&hosts_};
  hosts_.keep(std::move(first_plans_), false);

  // Requests that are already waiting in the port should not fail for want of a few milliseconds.
  const Time deadline = Clock::now() + kFirstAttemptLimit;
  while (!hosts_.tried() && Clock::now() < deadline) {
    if (wait_for_stop_signal(milliseconds{1})) return Duration::zero();
  }
  enter(Phase::kReceiving);
  const Time receiving_since = Clock::now();
  spdlog::info("{} is ready with {} group(s)", addresses_text(live_.config().network.addresses),
               plane_.groups.size());
  announce_ready();
  serve_until(Time::max());

  bool cut_short = stops_in_reload_ > 1;
  if (const Duration delay = live_.config().drain_delay; !cut_short && delay > Duration::zero()) {
    enter(Phase::kLeaving);
    spdlog::info("no longer ready, and serving on for {:g} s (`drain_delay`); a second signal ends that",
                 seconds(delay));
    cut_short = serve_until(Clock::now() + delay);
  }
  enter(Phase::kDraining);
  const Time stopped = Clock::now();
  const Duration served = stopped - std::max(std::min(hosts_.first_up(), stopped), receiving_since);
  drain(cut_short);
  return served;
}

bool Supervisor::serve_until(Time end) {
  TimeoutExtension extension;
  for (Time now = Clock::now(); now < end; now = Clock::now()) {
    const Duration wait = std::min(kWarningInterval, end - now);
    if (phase_ == Phase::kLeaving) {
      if (wait_for_stop_signal(wait)) return true;
      extension.renew();
    } else if (const Signal signal = wait_for_signal(wait); signal == Signal::kStop) {
      return true;
    } else if (signal == Signal::kReload) {
      warn_of_drops(read());
      reload();
      if (stops_in_reload_ > 0) return true;
      continue;
    }
    warn_of_drops(read());
  }
  return false;
}

void Supervisor::drain(bool cut_short) const {
  spdlog::info("draining; a second signal ends the drain");
  for (TimeoutExtension extension;; extension.renew()) {
    cut_short |= wait_for_stop_signal(milliseconds{2});
    if (std::ranges::all_of(plane_.groups, &GroupCore::at_rest)) return;
    if (cut_short) break;
  }
  spdlog::warn("a second signal cut the drain short; the requests in flight will fail");
}

Reading Supervisor::read(bool with_workers) const {
  const Time now = Clock::now();
  Reading reading{
      .phase = phase_, .uptime = now - began_, .groups = {}, .hosts_up = {}, .port = plane_.ports.counters()};
  const std::scoped_lock lock{config_mutex_};
  reading.config = live_.arrangement().as_read;
  reading.reloads = reloads_;
  for (std::size_t i = 0; i < plane_.groups.size(); ++i) {
    reading.groups.push_back(in_file_order(plane_.groups[i]->snapshot()));
    const Duration unseen = now - plane_.groups[i]->last_seen();
    if (unseen > kStalledAfter) reading.stalled_queue = reading.config->groups[i].queue;
    // An lcore cannot tell of a pause until it has ended.
    Duration& longest_pause = reading.groups.back().longest_pause;
    if (phase_ != Phase::kStarting) longest_pause = std::max(longest_pause, unseen - 2 * kLongestSleep);
    if (!with_workers) continue;
    std::vector<WorkerReport>& workers = reading.workers.emplace_back();
    for (WorkerReport worker : plane_.groups[i]->worker_reports()) {
      if (renumber(worker.service, live_.arrangement().service_places) &&
          renumber(worker.host, live_.arrangement().host_places))
        workers.push_back(worker);
    }
  }
  hosts_.append_to(reading);
  return reading;
}

Ledger Supervisor::in_file_order(Ledger placed) const {
  const std::vector<ServiceLedger> services = std::exchange(placed.services, {});
  std::vector<ServiceLoad> loads = std::exchange(placed.loads, {});
  for (const std::size_t place : live_.arrangement().service_places) {
    placed.services.push_back(services[place]);
    for (HostLoad& host : placed.loads.emplace_back(std::move(loads[place])).hosts) {
      if (!renumber(host.host, live_.arrangement().host_places)) host.workers = 0;
    }
  }
  return placed;
}

void Supervisor::enter(Phase phase) {
  phase_ = phase;
  for (GroupCore* group : plane_.groups) group->set_receiving(phase != Phase::kDraining);
}

void Supervisor::warn_of_drops(const Reading& reading) {
  const config::Config& config = *reading.config;
  const Reading last = std::exchange(warned_of_, reading);
  Ledger before = sum(last.groups);
  if (last.config != reading.config) {
    const Ledger by_old_index = before;
    before.services.assign(config.services.size(), {});
    before.loads.assign(config.services.size(), {});
    for (std::size_t i = 0; i < config.services.size(); ++i) {
      const std::optional<std::size_t> old = config::index_of(last.config->services, config.services[i].name);
      if (old)
        std::tie(before.services[i], before.loads[i]) =
            std::tie(by_old_index.services[*old], by_old_index.loads[*old]);
    }
  }
  for (const std::string& line : drop_warnings(config, before, sum(reading.groups))) spdlog::warn("{}", line);
  if (config.network.stack != config::Stack::kLinux || !reading.port) return;
  if (const auto count = reading.port->missed - last.port.value_or(PortCounters{}).missed; count > 0) {
    spdlog::warn(
        "Linux dropped {} datagram(s) at a full socket buffer: for bursts, raise net.core.rmem_max to "
        "4194304; for a steady load, add groups",
        count);
  }
}

void Supervisor::log_ledger() {
  Reading reading = read();
  // The last snapshot may be a millisecond short of the end.
  for (std::size_t i = 0; i < plane_.groups.size(); ++i)
    reading.groups[i] = in_file_order(plane_.groups[i]->ledger());
  warn_of_drops(reading);
  for (const std::string& line : ledger_lines(*reading.config, reading)) spdlog::info("{}", line);
}

}  // namespace margay::nf
