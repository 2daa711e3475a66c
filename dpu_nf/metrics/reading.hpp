#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "metrics/ledger.hpp"
#include "metrics/port_counters.hpp"

namespace margay::nf {

enum class Phase : std::uint8_t { kStarting, kReceiving, kLeaving, kDraining };

/// A count that one service has on one host.
struct HostCount {
  std::string service;
  std::string host;
  std::uint64_t value = 0;
};

struct KernelCounter {
  std::string help;
  std::vector<HostCount> values;
};

/// How one service fares on one host.
struct Health {
  std::string service;
  std::string host;
  std::uint64_t faults = 0;
  std::chrono::milliseconds held_off_for{};
  bool excused = false;  ///< The host is up, and has said why the service lacks workers.
  std::string
      backend{};  ///< As the host last described the service, and empty if it has not. So is `digest`.
  std::string digest{};
};

struct ReloadCounts {
  std::uint64_t ok = 0;
  std::uint64_t failed = 0;
};

/// All that a DPU knows of itself at one moment.
struct Reading {
  Phase phase = Phase::kStarting;
  Duration uptime{};
  std::vector<Ledger> groups;            ///< In the config's order.
  std::map<std::size_t, bool> hosts_up;  ///< By index in the config, for the hosts that are used.
  std::optional<PortCounters> port;
  std::vector<HostCount> state_resets{};
  std::map<std::string, KernelCounter> kernel_counters{};  ///< By name.
  std::vector<Health> health{};
  ReloadCounts reloads{};
  std::map<std::string, std::uint64_t> reconnections{};  ///< By host.
  std::vector<std::vector<WorkerReport>> workers{};      ///< By group, in a reading that was asked for them.
  std::optional<unsigned> stalled_queue{};               ///< Of a group whose lcore has not run for seconds.
  std::shared_ptr<const config::Config> config{};        ///< That was in force.
};

Ledger sum(std::span<const Ledger> groups);

/// None while the DPU receives, and every service has workers that make progress.
std::optional<std::string> why_not_healthy(const config::Config& config, const Reading& reading);
/// None if the DPU should be sent requests. A service that fails would do so on every DPU, and taking them
/// all out would stop the others too. So this passes over those that are excused, while any other is served.
std::optional<std::string> why_not_ready(const config::Config& config, const Reading& reading);

}  // namespace margay::nf
