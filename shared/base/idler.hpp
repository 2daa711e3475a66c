#pragma once

#include <algorithm>
#include <ctime>
#include <thread>
#include <utility>

#include "base/clock.hpp"
#include "base/idle.hpp"

namespace margay {

/// What a polling thread does after a turn that found no work.
class Idler {
 public:
  /// For a thread that nothing wakes.
  static constexpr Duration kLongestNap = std::chrono::milliseconds{1};

  explicit Idler(Idle policy, Duration longest_nap = kLongestNap)
      : policy_{policy}, longest_nap_{longest_nap} {}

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
      if (std::exchange(idle_turns_, 0) == 0) return;
      handovers_ = std::exchange(gave_way_, false) ? handovers_ + 1 : 0;
      if (handovers_ == kHandoversUntilDoubt) handovers_ = kHandoversOfAPair - 1;
      return;
    }
    if (idle_turns_ < kSpinTurns && handovers_ < kHandoversOfAPair) {
      ++idle_turns_;
      return;
    }
    const Time now = Clock::now();
    if (std::exchange(idle_turns_, kSpinTurns + 1) <= kSpinTurns) idle_since_ = now;
    // A nap is a small share of the silence so far, so it adds little to the wait of whoever ends it.
    const Duration idle = now - idle_since_;
    if (idle < kYieldFor) {
      std::this_thread::yield();
      const Duration away = Clock::now() - now;
      gave_way_ = away < kLongestTurn && (gave_way_ || away > kShortestSwitch);
    } else {
      sleep(std::min(idle / 32, longest_nap_));
    }
  }

 private:
  /// Enough to meet a quick answer from another core.
  static constexpr unsigned kSpinTurns = 8;
  /// A yield that lasts this long has let another thread run.
  static constexpr Duration kShortestSwitch = std::chrono::nanoseconds{1500};
  /// One that lasts this long has lost a time slice to a thread that does not give way.
  static constexpr Duration kLongestTurn = std::chrono::microseconds{500};
  /// After so many, its work evidently comes from a thread on the same CPU, which spinning would only delay.
  static constexpr unsigned kHandoversOfAPair = 4;
  /// Then it spins once more, in case the thread that it gives way to is not where its work comes from.
  static constexpr unsigned kHandoversUntilDoubt = 256;
  static constexpr Duration kYieldFor = std::chrono::milliseconds{2};

  Idle policy_;
  Duration longest_nap_;
  unsigned idle_turns_ = 0;
  bool gave_way_ = false;   ///< In this wait, another thread has had a short turn on the CPU.
  unsigned handovers_ = 0;  ///< Such waits in a row.
  Time idle_since_;
};

}  // namespace margay
