#pragma once

#include "doctor/finding.hpp"

namespace margay::doctor {

void print_text(const std::vector<Role>& roles);
void print_json(const std::vector<Role>& roles);

}  // namespace margay::doctor
