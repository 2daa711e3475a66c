#pragma once

#include <cstdio>
#include <cstdlib>

namespace margay::testing {

/// Makes a broken promise a crash, which is what libFuzzer looks for.
inline void expect(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken promise: %s\n", promise);
  std::abort();
}

inline void require(bool holds) { expect(holds, "the stack trace shows which"); }

}  // namespace margay::testing
