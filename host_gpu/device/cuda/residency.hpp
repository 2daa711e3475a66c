#pragma once

#include <span>
#include <string>

namespace margay::host {

/// What one service asks of a GPU.
struct Demand {
  std::string service;
  unsigned workers;
  unsigned fit_alone;  ///< Its workers that the GPU holds with nothing else on it.
};

/// A GPU has this many work queues at most, and grids that share one can block each other.
inline constexpr unsigned kMaxGpuServices = 32;

/// A worker never ends, so one that is not resident from the start would never run. Throws, with the
/// number that fits, if the services' shares of the GPU add up to more than all of it.
void require_resident(std::span<const Demand> demands);

}  // namespace margay::host
