#pragma once

#include <span>
#include <string>

namespace margay::host {

/// What one service asks of a GPU.
struct Demand {
  std::string service;
  unsigned workers;
  unsigned per_multiprocessor;  ///< Its workers that one holds with nothing else on it.
};

/// A GPU has this many work queues at most, and grids that share one can block each other.
inline constexpr unsigned kMaxGpuServices = 32;

/// A worker never ends, so one that is not resident from the start would never run. Throws, with the
/// number that fits, unless each worker finds room on one multiprocessor. It takes the largest to be launched
/// first, and each to go where there is most room.
void require_resident(std::span<const Demand> demands, unsigned multiprocessors);

}  // namespace margay::host
