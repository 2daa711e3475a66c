#pragma once

#include <vector>

#include "load/plan.hpp"
#include "load/result.hpp"

namespace margay::load {

void print_json(const Plan& plan, const std::vector<Result>& results);

}  // namespace margay::load
