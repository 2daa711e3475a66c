#pragma once

#include "top/layout.hpp"
#include "top/overview.hpp"

namespace margay::top {

/// Which DPU this is, and its state.
std::vector<Line> heading(const std::string& address, const Watch& watch);

/// The figures, the most wanted first.
std::vector<Table> tables(const Watch& watch);

}  // namespace margay::top
