#pragma once

#include <array>

#include "load/sweep.hpp"

namespace margay::load {

/// One for each sweep that a plot can hold. They are Okabe and Ito's, which the colour-blind can tell apart.
inline constexpr std::array kSweepColours{"#0072b2", "#d55e00", "#009e73", "#cc79a7"};

/// gnuplot's commands for four charts that reach up to `top`, a share of the page's height. They hold none of
/// the user's text. Throws if no reply was timed.
[[nodiscard]] std::string charts(const std::vector<Sweep>& sweeps, double top);

}  // namespace margay::load
