#pragma once

#include <onnxruntime_cxx_api.h>

#include <condition_variable>
#include <mutex>
#include <thread>
#include <utility>

#include "base/clock.hpp"

namespace margay::runtime {

/// Has the runtime give up, between two operators, a run that has outlasted every request in it.
class RunLimit {
 public:
  explicit RunLimit(Ort::RunOptions& options) : options_{options} {}

  /// Until then, no run is limited.
  void start(Duration limit) {
    thread_ = std::jthread{[this, limit](const std::stop_token& stop) {
      std::unique_lock lock{mutex_};
      while (!std::condition_variable_any{}.wait_for(lock, stop, kLookInterval,
                                                     [&] { return stop.stop_requested(); })) {
        if (Clock::now() - limit > began_ && !std::exchange(passed_, true)) options_.SetTerminate();
      }
    }};
  }

  void begin_run() {
    const std::scoped_lock lock{mutex_};
    if (std::exchange(passed_, false)) options_.UnsetTerminate();
    began_ = Clock::now();
  }
  /// Of the run that has just failed.
  [[nodiscard]] bool passed() {
    const std::scoped_lock lock{mutex_};
    return passed_;
  }

 private:
  static constexpr Duration kLookInterval = std::chrono::milliseconds{100};

  Ort::RunOptions& options_;
  std::mutex mutex_;
  Time began_;  ///< Of the latest run. Ending one that is over does nothing.
  bool passed_ = false;
  std::jthread thread_;
};

}  // namespace margay::runtime
