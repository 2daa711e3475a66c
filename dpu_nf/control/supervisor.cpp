#include "control/supervisor.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/program.hpp"
#include "config/scalars.hpp"
#include "metrics/report.hpp"

namespace margay::nf {
namespace {

using std::chrono::milliseconds;

constexpr Duration kFirstAttemptLimit = std::chrono::seconds{2};
constexpr Duration kWarningInterval = std::chrono::seconds{1};

}  // namespace

Supervisor::Supervisor(const config::Config& config, std::vector<GroupCore*> groups)
    : config_{config}, groups_{std::move(groups)}, warned_of_{config.services.size()} {
  for (std::size_t host = 0; host < config.hosts.size(); ++host) {
    if (plans_.emplace_back(config, host, groups_).docks.empty()) plans_.pop_back();
  }
}

Duration Supervisor::run(const WaitForStop& wait_for_stop) {
  const std::deque<HostKeeper> keepers(plans_.begin(), plans_.end());

  // Requests that are already waiting in the port should not fail for want of a few milliseconds.
  const Time deadline = Clock::now() + kFirstAttemptLimit;
  while (!std::ranges::all_of(keepers, &HostKeeper::tried) && Clock::now() < deadline) {
    if (wait_for_stop(milliseconds{1})) return Duration::zero();
  }
  set_receiving(true);
  spdlog::info("{} is ready with {} group(s)", config::address_text(config_.network.address.address),
               groups_.size());
  announce_ready();

  std::optional<Time> serving_since;
  do {
    if (!serving_since && std::ranges::any_of(keepers, &HostKeeper::up)) serving_since = Clock::now();
    std::vector<Ledger> ledgers;
    for (const GroupCore* group : groups_) ledgers.push_back(group->snapshot());
    warn_of_drops(sum(ledgers));
  } while (!wait_for_stop(kWarningInterval));

  set_receiving(false);
  const Duration served = serving_since ? Clock::now() - *serving_since : Duration::zero();
  spdlog::info("draining; a second signal ends the drain");
  while (!wait_for_stop(milliseconds{2}) && !std::ranges::all_of(groups_, &GroupCore::at_rest)) {
  }
  return served;
}

void Supervisor::set_receiving(bool receiving) {
  for (GroupCore* group : groups_) group->set_receiving(receiving);
}

void Supervisor::warn_of_drops(const Ledger& now) {
  for (const std::string& line : drop_warnings(config_, warned_of_, now)) spdlog::warn("{}", line);
  warned_of_ = now;
}

void Supervisor::log_ledger() {
  std::vector<Ledger> ledgers;
  for (const GroupCore* group : groups_) ledgers.push_back(group->ledger());
  warn_of_drops(sum(ledgers));
  for (const std::string& line : ledger_lines(config_, ledgers)) spdlog::info("{}", line);
}

}  // namespace margay::nf
