#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "config/config.hpp"
#include "metrics/ledger.hpp"
#include "metrics/port_counters.hpp"

namespace margay::nf {

enum class Phase : std::uint8_t { kStarting, kReceiving, kDraining };

/// All that a DPU knows of itself at one moment.
struct Reading {
  Phase phase = Phase::kStarting;
  Duration uptime{};
  std::vector<Ledger> groups;            ///< In the config's order.
  std::map<std::size_t, bool> hosts_up;  ///< By index in the config, for the hosts that are used.
  std::optional<PortCounters> port;
};

Ledger sum(std::span<const Ledger> groups);

/// None if the DPU should be sent requests.
std::optional<std::string> why_not_ready(const config::Config& config, const Reading& reading);

}  // namespace margay::nf
