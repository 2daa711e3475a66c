#pragma once

#include "config/config.hpp"

namespace margay::nf {

/// Starts EAL, the port and a loop for each group, serves until a stop signal, and logs the ledger.
void serve(const config::Config& config, std::vector<std::string> eal_arguments);

}  // namespace margay::nf
