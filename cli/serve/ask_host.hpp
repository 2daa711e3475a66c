#pragma once

#include <map>
#include <string>

#include "doctor/facts/facts.hpp"

/// What only margay-host can tell, since it has CUDA and loads the kernels.
namespace margay::serve {

struct Handover;

/// How many workers one service should have on the device that `backend` would take here.
unsigned suitable_workers(const std::string& backend);

/// Sets up the one service of a config, which is a model. Throws a UsageError if it is refused.
doctor::LoadedKernels::Model load_model(const Handover& handover);
unsigned suitable_workers(const doctor::LoadedKernels::Model& model);

/// By service and name, made absolute.
using PathArgs = std::map<std::string, std::map<std::string, std::string>>;

/// Has the host's kernels set up, and returns the `args` that they read as paths. Throws a UsageError if one
/// refuses.
PathArgs path_args_of(const Handover& handover, const std::string& host);

}  // namespace margay::serve
