#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "config/config.hpp"

namespace margay::host {

/// The workers that one CPU thread runs, numbered through all services in turn.
struct ThreadPlan {
  std::vector<std::size_t> own;  ///< Visited in every round.
  /// Those, and the ones that it visits now and then for a thread that is held up.
  std::vector<std::size_t> reach;
};

/// Enough that any service can use every CPU while the others keep a thread. Polling threads cannot share a
/// CPU.
unsigned default_threads(unsigned cpus, std::size_t services, Idle idle);

/// A batch cannot be interrupted, so only a thread that runs nothing else shields a service from the others'
/// load. Each service gets one, as far as `threads` goes; any threads beyond that serve them all.
std::vector<ThreadPlan> plan_threads(std::span<const std::size_t> workers_by_service, std::size_t threads);

}  // namespace margay::host
