#pragma once

#include <sched.h>

namespace margay {

/// How many CPUs this thread may run on.
inline unsigned usable_cpus() {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  sched_getaffinity(0, sizeof cpus, &cpus);
  return static_cast<unsigned>(CPU_COUNT(&cpus));
}

}  // namespace margay
