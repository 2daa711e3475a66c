#pragma once

#include <string>

namespace margay::check {

/// Prints what the config amounts to, or throws its first mistake.
void run(const std::string& config_file);

}  // namespace margay::check
