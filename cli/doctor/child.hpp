#pragma once

#include <string>
#include <vector>

#include "base/clock.hpp"

namespace margay::doctor {

/// Runs a program with no shell, and returns its standard output. A name with no slash is looked up on PATH.
/// Throws unless it exits 0 within `limit`. Its standard error is ours.
std::string output_of(std::vector<std::string> command, Duration limit);

}  // namespace margay::doctor
