#pragma once

#include <random>

#include "base/clock.hpp"

namespace margay::testing {

/// Choices that a seed repeats on every platform, which the standard's distributions do not promise.
struct Dice {
  unsigned below(std::size_t bound) { return static_cast<unsigned>(engine() % bound); }
  bool one_in(unsigned odds) { return below(odds) == 0; }
  Duration up_to(std::chrono::microseconds longest) {
    return std::chrono::microseconds{below(static_cast<std::size_t>(longest.count()))};
  }

  std::mt19937 engine;
};

}  // namespace margay::testing
