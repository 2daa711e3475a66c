#include "device/cuda/residency.hpp"

#include <algorithm>
#include <numeric>
#include <queue>
#include <vector>

#include "base/errors.hpp"

namespace margay::host {
namespace {

bool all_find_room(std::span<const Demand> in_order, unsigned multiprocessors) {
  constexpr double kRounding = 1e-9;
  std::priority_queue<double> room{{}, std::vector<double>(multiprocessors, 1)};
  for (const Demand& demand : in_order) {
    for (unsigned worker = 0; worker < demand.workers; ++worker) {
      const double left = room.top() - 1.0 / demand.per_multiprocessor;
      if (left < -kRounding) return false;
      room.pop();
      room.push(left);
    }
  }
  return true;
}

}  // namespace

void require_resident(std::span<const Demand> demands, unsigned multiprocessors) {
  if (demands.size() > kMaxGpuServices) {
    throw UsageError{"{} services have workers on this GPU, and {} fit; move some to another GPU",
                     demands.size(), kMaxGpuServices};
  }
  for (const Demand& demand : demands) {
    if (demand.per_multiprocessor == 0) {
      throw UsageError{
          "not one worker of service {} fits this GPU; give its kernel fewer threads or less "
          "on-chip memory",
          demand.service};
    }
  }
  std::vector<Demand> in_order{demands.begin(), demands.end()};
  std::ranges::stable_sort(in_order, {}, &Demand::per_multiprocessor);
  if (all_find_room(in_order, multiprocessors)) return;

  Demand& largest = *std::ranges::max_element(
      in_order, {}, [](const Demand& demand) { return double(demand.workers) / demand.per_multiprocessor; });
  const unsigned wanted = largest.workers;
  unsigned fit = 0;
  for (unsigned too_many = wanted; too_many - fit > 1;) {
    largest.workers = std::midpoint(fit, too_many);
    (all_find_room(in_order, multiprocessors) ? fit : too_many) = largest.workers;
  }
  throw UsageError{"service {} has {} workers, and {} fit on this GPU{}; lower `count` or `max_dpus`",
                   largest.service, wanted, fit, demands.size() > 1 ? " beside the other services" : ""};
}

}  // namespace margay::host
