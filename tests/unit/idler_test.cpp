#include "base/idler.hpp"

#include <gtest/gtest.h>
#include <pthread.h>

#include <atomic>
#include <csignal>

#include "base/program.hpp"

namespace margay {
namespace {

TEST(Idler, ANapEndsWhileSignalsKeepComing) {
  const auto earlier_handler = std::signal(SIGUSR1, [](int) {});
  Idler idler{Idle::kAdaptive};
  for (const Time napping = Clock::now() + std::chrono::milliseconds{50}; Clock::now() < napping;)
    idler.after_turn(false);

  std::atomic<bool> storm_is_over = false;
  {
    const std::jthread storm{[&, sleeper = pthread_self()](const std::stop_token& stop) {
      for (unsigned i = 0; i < 2'000'000 && !stop.stop_requested(); ++i) pthread_kill(sleeper, SIGUSR1);
      storm_is_over = true;
    }};
    for (unsigned nap = 0; nap < 20; ++nap) idler.after_turn(false);
    EXPECT_FALSE(storm_is_over);
  }
  static_cast<void>(std::signal(SIGUSR1, earlier_handler));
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
