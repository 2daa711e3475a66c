#pragma once

#include <string>
#include <vector>

#include "metrics/reading.hpp"

namespace margay::nf {

/// The counters for the exit log, a line each in Prometheus's text form.
std::vector<std::string> ledger_lines(const config::Config& config, const Reading& reading);

/// A line for each service and reason with drops between the two ledgers, saying what to do about them.
std::vector<std::string> drop_warnings(const config::Config& config, const Ledger& before,
                                       const Ledger& after);

}  // namespace margay::nf
