#pragma once

#include "top/details.hpp"
#include "top/layout.hpp"
#include "top/overview.hpp"

namespace margay::top {

/// Which DPU this is, and its state.
std::vector<Line> heading(const std::string& address, const Watch& watch, const Details& details);

/// The figures, the most wanted first.
std::vector<Table> tables(const Watch& watch, const Details& details);

}  // namespace margay::top
