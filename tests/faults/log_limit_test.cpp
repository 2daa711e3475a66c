#include <gtest/gtest.h>

#include <algorithm>

#include "host/host_keeper.hpp"

namespace margay::nf {
namespace {

using std::chrono::hours;
using std::chrono::seconds;

TEST(LogLimit, PassesABurstAndThenOneAnIntervalThatCountsTheRest) {
  LogLimit limit{2, seconds{5}};
  for (const Time start : {Time{hours{1}}, Time{hours{2}}}) {
    EXPECT_EQ(limit.pass(start), "");
    EXPECT_EQ(limit.pass(start), "");
    EXPECT_EQ(limit.pass(start), std::nullopt);
    EXPECT_EQ(limit.pass(start + seconds{4}), std::nullopt);
    EXPECT_EQ(limit.pass(start + seconds{5}), " (2 line(s) left out before this one)");
  }
}

TEST(StateLog, AFlappingHostIsLimitedAndItsLastStateIsStillTold) {
  const Time start{hours{1}};
  StateLog log{"gpu0"};
  ::testing::internal::CaptureStdout();  // Where spdlog writes until a program sets it up.
  for (unsigned i = 0; i < 1000; ++i) {
    log.down("gone", start);
    log.down("gone", start);
    log.up({"link 0"}, start);
  }
  log.catch_up(start + seconds{4});
  log.catch_up(start + seconds{5});
  log.catch_up(start + hours{1});
  const std::string text = ::testing::internal::GetCapturedStdout();
  EXPECT_EQ(std::ranges::count(text, '\n'), 50 + 1 + 1) << "the burst, the link and the last state";
  EXPECT_TRUE(text.ends_with("host gpu0 is up (1950 line(s) left out before this one)\n")) << text;
}

}  // namespace
}  // namespace margay::nf
