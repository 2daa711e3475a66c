#pragma once

#include <systemd/sd-daemon.h>

#include "base/clock.hpp"

namespace margay {

/// systemd kills a unit that takes over 90 s to start or to stop. A wait that has a limit of its own, and may
/// rightly be longer, calls `renew` as it goes. See EXTEND_TIMEOUT_USEC in sd_notify(3).
class TimeoutExtension {
 public:
  void renew() {
    const Time now = Clock::now();
    if (now < next_) return;
    next_ = now + std::chrono::seconds{10};
    sd_notify(0, "EXTEND_TIMEOUT_USEC=30000000");
  }

 private:
  Time next_ = Clock::now() + std::chrono::seconds{1};  ///< Most waits are over by then.
};

}  // namespace margay
