#pragma once

#include "config/config.hpp"

/// Each starts a loop for each group, serves until a stop signal, and logs the ledger.
namespace margay::nf {

/// `eal_arguments` begins with the program's name.
void serve_on_dpdk(const config::Config& config, std::vector<std::string> eal_arguments);
void serve_on_linux(const config::Config& config);

}  // namespace margay::nf
