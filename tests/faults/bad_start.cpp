// A kernel whose constructor misbehaves as its argument `how` says.

#include <unistd.h>
#include <margay/kernel.hpp>

#include <cstdio>
#include <cstdlib>

struct BadStart {
  explicit BadStart(margay::Setup& setup) {
    const auto how = setup.arg<std::string>("how");
    std::puts("the constructor runs");
    static_cast<void>(std::fflush(stdout));
    if (how == "crash") __builtin_trap();
    if (how == "exit") std::exit(0);
    if (how != "hang") return;
    while (true) pause();
  }

  MARGAY_FN void serve(margay::Batch& /*batch*/) const {}
};

MARGAY_KERNEL(bad_start, BadStart)
