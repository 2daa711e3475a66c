#include "device/cpu/thread_plan.hpp"

#include <algorithm>
#include <numeric>

namespace margay::host {

unsigned default_threads(unsigned cpus, std::size_t services, Idle idle) {
  constexpr std::size_t kMostShielded = 8;  // An idle thread still takes about 1% of a CPU.
  const std::size_t shielded = idle == Idle::kPoll ? 1 : std::clamp<std::size_t>(services, 1, kMostShielded);
  return std::max(cpus - 1 + static_cast<unsigned>(shielded), 2U);
}

std::vector<ThreadPlan> plan_threads(std::span<const std::size_t> workers_by_service, std::size_t threads) {
  std::vector<ThreadPlan> plans(
      std::min(threads, std::reduce(workers_by_service.begin(), workers_by_service.end())));
  const std::size_t reserved = std::min(plans.size(), workers_by_service.size());
  std::size_t worker = 0;
  for (std::size_t service = 0; service < workers_by_service.size(); ++service) {
    for (const std::size_t end = worker + workers_by_service[service]; worker < end; ++worker) {
      ThreadPlan* home = &plans[service % reserved];
      home->reach.push_back(worker);
      for (ThreadPlan& shared : std::span{plans}.subspan(reserved)) {
        shared.reach.push_back(worker);
        if (shared.own.size() < home->own.size()) home = &shared;
      }
      home->own.push_back(worker);
    }
  }
  return plans;
}

}  // namespace margay::host
