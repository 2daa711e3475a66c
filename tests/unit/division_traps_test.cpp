#include <gtest/gtest.h>

#include <array>
#include <tuple>

#include "model_runner/division_traps.hpp"

namespace margay::runtime {
namespace {

#ifdef __x86_64__
/// The instruction after the division must run, and so `after` must become 1.
#define EXPECT_SKIPPED(instruction)                                                                        \
  do {                                                                                                     \
    std::uint64_t quotient = 7, rest = 0, after = 0;                                                       \
    asm volatile("xor %%r9d, %%r9d; " instruction "; inc %2"                                               \
                 : "+a"(quotient), "+d"(rest), "+b"(after)                                                 \
                 : "S"(zeros.data()), "c"(0L)                                                              \
                 : "r9", "cc", "memory");                                                                  \
    EXPECT_EQ(std::tuple(quotient, after, take_division_trap()), std::tuple(0, 1, true)) << (instruction); \
  } while (false)

TEST(DivisionTraps, EveryFormOfOperandIsSkippedAndNoted) {
  const std::array<std::uint64_t, 200> zeros{};
  catch_division_traps();
  EXPECT_SKIPPED("divb %%cl");
  EXPECT_SKIPPED("idivw %%cx");
  EXPECT_SKIPPED("idivq %%r9");
  EXPECT_SKIPPED("divl (%%rsi)");
  EXPECT_SKIPPED("idivq 8(%%rsi)");
  EXPECT_SKIPPED("idivl 1024(%%rsi)");
  EXPECT_SKIPPED("divq (%%rsi,%%r9,8)");
  EXPECT_SKIPPED("divq 16(%%rsi,%%rcx,4)");
  EXPECT_SKIPPED("idivl 0(,%%rsi,1)");
  EXPECT_FALSE(take_division_trap());
}
#endif

}  // namespace
}  // namespace margay::runtime
