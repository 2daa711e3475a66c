#include "device/cuda/residency.hpp"

#include <algorithm>

#include "base/errors.hpp"

namespace margay::host {

void require_resident(std::span<const Demand> demands) {
  if (demands.size() > kMaxGpuServices) {
    throw UsageError{"{} services have workers on this GPU, and {} fit; move some to another GPU",
                     demands.size(), kMaxGpuServices};
  }
  double total = 0;
  const auto share = [](const Demand& demand) { return double(demand.workers) / demand.fit_alone; };
  for (const Demand& demand : demands) {
    if (demand.fit_alone == 0) {
      throw UsageError{
          "not one worker of service {} fits this GPU; give its kernel fewer threads or less "
          "on-chip memory",
          demand.service};
    }
    total += share(demand);
  }
  constexpr double kRounding = 1e-9;
  if (total <= 1 + kRounding) return;

  const Demand& largest = *std::ranges::max_element(demands, {}, share);
  const double left = std::max(1 + kRounding - (total - share(largest)), 0.0);
  throw UsageError{"service {} has {} workers, and {} fit on this GPU{}; lower `count` or `max_dpus`",
                   largest.service, largest.workers, static_cast<unsigned>(left * largest.fit_alone),
                   demands.size() > 1 ? " beside the other services" : ""};
}

}  // namespace margay::host
