#include "metrics/reading.hpp"

#include "base/text.hpp"

namespace margay::nf {
namespace {

std::vector<std::string> unserved_of(const config::Config& config, const Ledger& total) {
  std::vector<std::string> unserved;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    if (total.loads[i].workers_up == 0) unserved.push_back(config.services[i].name);
  }
  return unserved;
}

std::optional<std::string> why_stalled(const config::Config& config, const Ledger& total) {
  std::vector<std::string> stalled;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    if (total.loads[i].stalled) stalled.push_back(config.services[i].name);
  }
  if (stalled.empty()) return std::nullopt;
  return "the workers of " + listed(stalled) + " make no progress";
}

}  // namespace

Ledger sum(std::span<const Ledger> groups) {
  Ledger total{groups.front().services.size()};
  for (const Ledger& group : groups) total.add(group);
  return total;
}

std::optional<std::string> why_not_healthy(const config::Config& config, const Reading& reading) {
  if (reading.phase != Phase::kReceiving) return reading.phase == Phase::kStarting ? "starting" : "draining";
  const Ledger total = sum(reading.groups);
  const std::vector<std::string> unserved = unserved_of(config, total);
  if (unserved.empty()) return why_stalled(config, total);
  return "no worker is up for " + listed(unserved);
}

std::optional<std::string> why_not_ready(const config::Config& config, const Reading& reading) {
  const auto is_excused = [&](const std::string& service) {
    return std::ranges::any_of(reading.health,
                               [&](const Health& each) { return each.excused && each.service == service; });
  };
  const Ledger total = sum(reading.groups);
  const auto is_served = [](const ServiceLoad& load) { return load.workers_up > 0 && !load.stalled; };
  if (reading.phase == Phase::kReceiving && std::ranges::any_of(total.loads, is_served) &&
      std::ranges::all_of(unserved_of(config, total), is_excused))
    return std::nullopt;
  return why_not_healthy(config, reading);
}

}  // namespace margay::nf
