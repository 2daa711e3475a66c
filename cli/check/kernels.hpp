#pragma once

#include <vector>

#include "check/command.hpp"
#include "doctor/facts/facts.hpp"

namespace margay::check {

/// Loads the kernels of the hosts that would run on this machine, and returns an entry for each of the
/// config's hosts. Throws the first mistake. Warns of each host that has plug-ins or `args` which could not
/// be checked.
std::vector<doctor::LoadedKernels> check_kernels(const config::Config& config, const Options& options);

}  // namespace margay::check
