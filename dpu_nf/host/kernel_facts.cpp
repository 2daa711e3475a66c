#include "host/kernel_facts.hpp"

#include <spdlog/spdlog.h>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "model/description.hpp"

namespace margay::nf {

void KernelFacts::note_connection(const std::string& host, const control::Ask& ask,
                                  const control::Grant& grant) {
  const control::Ask lent = narrowed(ask, grant.lent);
  std::map<std::string, bool> has_state;
  for (const std::vector<control::Want>& wants : lent.links) {
    for (const control::Want& want : wants) has_state[want.service] = want.by_flow;
  }
  for (const control::Described& described : grant.descriptions) {
    if (described.has_state && has_state.contains(described.service))
      has_state[described.service] = *described.has_state;
  }
  std::vector<std::string> reset;
  const std::scoped_lock lock{mutex_};
  if (grant.reloads) count(*grant.reloads);
  note_shortfalls(host, grant);
  note_descriptions(grant);
  for (const auto& [name, stateful] : has_state) {
    std::optional<std::uint64_t>& resets = services_[name].resets;
    if (resets) reset.push_back(name);
    if (resets || stateful) resets = resets ? *resets + 1 : 0;
  }
  if (reset.empty()) return;
  if (const auto note = resets_told_.pass()) {
    spdlog::warn("the workers of {} on host {} have lost their state, since a new connection clears it{}",
                 listed(reset), host, *note);
  }
}

void KernelFacts::note_descriptions(const control::Grant& grant) {
  constexpr std::size_t kLongestLabel = 128;
  for (auto& [name, facts] : services_) {
    facts.backend.clear();
    facts.digest.clear();
    const auto described = std::ranges::find(grant.descriptions, name, &control::Described::service);
    if (described == grant.descriptions.end()) continue;
    try {
      const model::Description description = model::parse_description(described->json);
      if (description.backend.size() + description.digest.size() > kLongestLabel) continue;
      facts.backend = description.backend;
      facts.digest = description.digest;
    } catch (const Error&) {
      continue;  // A later host may describe what this release cannot read, and its clients still can.
    }
  }
}

void KernelFacts::note_up() {
  const std::scoped_lock lock{mutex_};
  connected_ = true;
  if (std::exchange(lost_, false)) ++reconnections_;
}

void KernelFacts::note_shortfalls(const std::string& host, const control::Grant& grant) {
  const std::vector<control::Shortfall> told = grant.shortfalls.value_or(std::vector<control::Shortfall>{});
  for (auto& [name, facts] : services_) {
    const auto found = std::ranges::find(told, name, &control::Shortfall::service);
    const auto earlier =
        std::exchange(facts.shortfall, found == told.end() ? std::nullopt : std::optional{*found});
    facts.faulted = false;
    if (!facts.shortfall || facts.shortfall == earlier) continue;
    if (const auto note = faults_told_.pass())
      spdlog::warn("host {} lacks workers for service {}: {}{}", host, name, in_quotes(found->reason), *note);
  }
}

void KernelFacts::note(const std::string& host, const control::ServiceFault& fault) {
  const std::scoped_lock lock{mutex_};
  for (auto& [name, facts] : services_) {
    const bool failed = std::ranges::count(fault.failed, name) > 0;
    if (!failed && std::ranges::count(fault.suspected, name) == 0) continue;
    ++facts.faults;
    facts.faulted = true;
    if (const auto note = faults_told_.pass()) {
      spdlog::warn("service {} {} on host {}, whose log says more{}", name,
                   failed ? "faulted or is stuck" : "may have caused a fault", host, *note);
    }
  }
}

void KernelFacts::note(const control::Reloads& reloads) {
  const std::scoped_lock lock{mutex_};
  count(reloads);
}

/// The host tells totals, so that none is missed between two connections.
void KernelFacts::count(const control::Reloads& reloads) {
  const std::optional<control::Reloads> last = std::exchange(last_reloads_, reloads);
  if (!last || last->run != reloads.run) return;
  reloads_.ok += reloads.ok - std::min(last->ok, reloads.ok);
  reloads_.failed += reloads.failed - std::min(last->failed, reloads.failed);
}

void KernelFacts::note_loss() {
  const std::scoped_lock lock{mutex_};
  lost_ = connected_;
  for (auto& [name, facts] : services_) {
    facts.backend.clear();
    facts.digest.clear();
    facts.shortfall.reset();
    facts.faulted = false;
  }
}

void KernelFacts::keep_to(const control::Ask& ask) {
  const std::scoped_lock lock{mutex_};
  std::map<std::string, OfService> earlier = std::exchange(services_, {});
  for (const std::vector<control::Want>& wants : ask.links) {
    for (const control::Want& want : wants) services_.try_emplace(want.service, earlier[want.service]);
  }
}

void KernelFacts::add(const std::vector<control::Count>& counts) {
  // A kernel may be rebuilt with other counters, and the old ones stay.
  constexpr std::size_t kMostCounters = 4 * control::kMaxCounters;
  const std::scoped_lock lock{mutex_};
  for (const control::Count& count : counts) {
    const auto service = services_.find(count.service);
    if (service == services_.end() || !control::is_counter_name(count.name)) continue;
    auto& counters = service->second.counters;
    if (counters.size() == kMostCounters && !counters.contains(count.name)) continue;
    auto& [help, value] = counters[count.name];
    if (count.help.size() <= control::kMaxCounterHelp) help = count.help;
    value += count.growth;
  }
}

void KernelFacts::append_to(Reading& reading, const std::string& host) const {
  const std::scoped_lock lock{mutex_};
  reading.reloads.ok += reloads_.ok;
  reading.reloads.failed += reloads_.failed;
  reading.reconnections[host] = reconnections_;
  for (const auto& [service, facts] : services_) {
    const std::int64_t held_off_ms = facts.shortfall ? facts.shortfall->held_off_ms.value_or(0) : 0;
    reading.health.push_back({service, host, facts.faults, std::chrono::milliseconds{held_off_ms},
                              facts.faulted || facts.shortfall, facts.backend, facts.digest});
    if (facts.resets) reading.state_resets.push_back({service, host, *facts.resets});
    for (const auto& [name, counter] : facts.counters) {
      KernelCounter& all = reading.kernel_counters[name];
      all.help = counter.first;
      all.values.push_back({service, host, counter.second});
    }
  }
}

}  // namespace margay::nf
