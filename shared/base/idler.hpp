#pragma once

#include <algorithm>
#include <ctime>
#include <thread>

#include "base/clock.hpp"
#include "base/idle.hpp"

namespace margay {

/// What a polling thread does after a turn that found no work.
class Idler {
 public:
  explicit Idler(Idle policy) : policy_{policy} {}

  /// Not sleep_for, which resumes after a signal and adds the timer's slack each time. net_tap signals for
  /// every frame, so traffic on one queue would keep another's lcore asleep.
  static void nap(Duration length) {
    const timespec time = to_timespec(length);
    nanosleep(&time, nullptr);
  }

  void after_turn(bool worked) { after_turn(worked, nap); }

  /// `sleep` is given the longest that a nap should last.
  void after_turn(bool worked, const auto& sleep) {
    if (worked || policy_ == Idle::kPoll) {
      idle_turns_ = 0;
      return;
    }
    if (idle_turns_ < kSpinTurns) {
      if (++idle_turns_ == kSpinTurns) idle_since_ = Clock::now();
      return;
    }
    // A nap is a small share of the silence so far, so it adds little to the wait of whoever ends it.
    const Duration idle = Clock::now() - idle_since_;
    if (idle < kYieldFor) {
      std::this_thread::yield();
    } else {
      sleep(std::min(idle / 32, kLongestNap));
    }
  }

 private:
  /// Enough to meet a quick answer from another core. A program that shares this one waits through them all.
  static constexpr unsigned kSpinTurns = 8;
  static constexpr Duration kYieldFor = std::chrono::milliseconds{2};
  static constexpr Duration kLongestNap = std::chrono::milliseconds{1};

  Idle policy_;
  unsigned idle_turns_ = 0;
  Time idle_since_;
};

}  // namespace margay
