#pragma once

#include <chrono>
#include <ctime>

namespace margay {

using Clock = std::chrono::steady_clock;
using Time = Clock::time_point;
using Duration = Clock::duration;

inline double seconds(Duration duration) { return std::chrono::duration<double>{duration}.count(); }

inline timespec to_timespec(Duration duration) {
  constexpr std::chrono::seconds kSecond{1};
  return {.tv_sec = duration / kSecond, .tv_nsec = (duration % kSecond).count()};
}

}  // namespace margay
