#pragma once

#include <pthread.h>

#include <atomic>
#include <thread>

#include "base/errors.hpp"
#include "peer.hpp"

namespace margay::bench {

inline void idle(Wait wait) {
  if (wait != Wait::kPoll) std::this_thread::yield();
}

/// A thread that does nothing but acknowledge each burst: the least that a visit to a worker can cost.
class Hop {
 public:
  Hop(unsigned cpu, Wait wait) : thread_{[this, wait](const std::stop_token& stop) { run(wait, stop); }} {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (const int code = pthread_setaffinity_np(thread_.native_handle(), sizeof cpus, &cpus); code != 0)
      throw Error{"cannot run on CPU {}: {}", cpu, errno_text(code)};
  }

  void visit(Wait wait) {
    asked_.store(true, std::memory_order_release);
    while (asked_.load(std::memory_order_acquire)) idle(wait);
  }

 private:
  void run(Wait wait, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (asked_.load(std::memory_order_acquire)) asked_.store(false, std::memory_order_release);
      idle(wait);
    }
  }

  alignas(64) std::atomic<bool> asked_ = false;
  std::jthread thread_;
};

}  // namespace margay::bench
