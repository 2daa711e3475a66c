#include "base/idler.hpp"

#include <gtest/gtest.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

#include "base/program.hpp"

namespace margay {
namespace {

/// Exits 0 once the idler has slept 20 times, and 1 if a nap outlasts a thousand signals.
[[noreturn]] void nap_among_signals() {
  Idler idler{Idle::kAdaptive};
  for (unsigned turn = 0; turn < 100; ++turn) idler.after_turn(false);

  // With this much slack only a signal ends a nap, and one that resumes never ends.
  prctl(PR_SET_TIMERSLACK, 10'000'000'000UL);
  static std::atomic<unsigned> signals_in_turn;
  static_cast<void>(std::signal(SIGALRM, [](int) {
    if (++signals_in_turn == 1000) std::_Exit(1);
  }));
  const itimerval each_millisecond{{0, 1000}, {0, 1000}};
  setitimer(ITIMER_REAL, &each_millisecond, nullptr);

  const auto sleeps = [] {
    rusage usage{};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
  };
  for (const long before = sleeps(); sleeps() < before + 20; signals_in_turn = 0) idler.after_turn(false);
  std::_Exit(0);
}

TEST(IdlerDeathTest, ANapEndsWhileSignalsKeepComing) {
  EXPECT_EXIT(nap_among_signals(), ::testing::ExitedWithCode(0), "");
}

TEST(StopSignal, OtherSignalsDoNotCutTheWaitShort) {
  const auto earlier_handler = std::signal(SIGUSR1, [](int) {});
  {
    const std::jthread storm{[waiter = pthread_self()](const std::stop_token& stop) {
      for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds{1}))
        pthread_kill(waiter, SIGUSR1);
    }};
    constexpr std::chrono::milliseconds kLimit{50};
    const Time began = Clock::now();
    EXPECT_FALSE(wait_for_stop_signal(kLimit));
    EXPECT_GE(Clock::now() - began, kLimit);
  }
  static_cast<void>(std::signal(SIGUSR1, earlier_handler));
}

}  // namespace
}  // namespace margay
