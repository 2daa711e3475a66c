#pragma once

#include <vector>

#include "load/plan.hpp"
#include "load/result.hpp"

namespace margay::load {

/// What --json prints, which is also what a plot is drawn from.
[[nodiscard]] std::string json_report(const Plan& plan, const std::vector<Result>& results);

}  // namespace margay::load
