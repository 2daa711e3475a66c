#pragma once

#include <functional>

#include "load/bodies.hpp"
#include "load/result.hpp"

namespace margay::load {

/// Sends at one rate whatever the replies do, then waits for the last of them. `on_tick` is called ten times
/// a second. Stop signals must be held: the first ends the sending, and the second the waiting.
[[nodiscard]] Result generate(const Plan& plan, const Bodies& bodies, double rate,
                              const std::function<void(const Result&)>& on_tick);

}  // namespace margay::load
