#pragma once

#include "top/details.hpp"
#include "top/overview.hpp"

namespace margay::top {

/// Times are in seconds, and what is not known is null.
std::string json_text(const std::string& address, const Overview& overview, const Details& details);

}  // namespace margay::top
