#pragma once

#include <functional>
#include <string>
#include <thread>

#include "base/clock.hpp"

namespace margay::host {

/// Ends the process while another thread is in a call that may never return, such as a CUDA launch or a
/// kernel's constructor. Nothing can be freed behind such a call, so nothing is.
class Watchdog {
 public:
  /// Logs `message` and exits 1 if it still exists after `limit`.
  static Watchdog with_limit(Duration limit, std::string message);
  /// Exits 0 if it still exists a second after SIGINT or SIGTERM, which must be held. It takes no signal.
  static Watchdog for_stop_signals();

 private:
  /// Calls `end` once `overdue` has held for `limit`.
  Watchdog(std::function<bool()> overdue, Duration limit, std::function<void()> end);

  std::jthread thread_;
};

/// Exits with no exit handlers, which would free what a running kernel uses, or wait for it.
[[noreturn]] void exit_at_once(int status);

}  // namespace margay::host
