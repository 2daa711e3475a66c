#include "metrics/reading.hpp"

#include "base/text.hpp"

namespace margay::nf {

Ledger sum(std::span<const Ledger> groups) {
  Ledger total{groups.front().services.size()};
  for (const Ledger& group : groups) total.add(group);
  return total;
}

std::optional<std::string> why_not_ready(const config::Config& config, const Reading& reading) {
  if (reading.phase == Phase::kStarting) return "starting";
  if (reading.phase == Phase::kDraining) return "draining";
  const Ledger total = sum(reading.groups);
  std::vector<std::string> unserved;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    if (total.loads[i].workers_up == 0) unserved.push_back(config.services[i].name);
  }
  if (unserved.empty()) return std::nullopt;
  return "no worker is up for " + listed(unserved);
}

}  // namespace margay::nf
