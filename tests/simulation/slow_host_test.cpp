#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "paced_host.hpp"

namespace margay::testing {
namespace {

using namespace std::chrono_literals;

/// Poisson arrivals for two hosts of four workers each.
class TwoHosts {
 public:
  static constexpr Duration kQuick = 50us;

  explicit TwoHosts(bool with_b = true, const char* keys = "")
      : rig_{{fmt::format("name: s, kernel: echo, batch: 8{}", keys)},
             {"service: s, host: a, count: 4", "service: s, host: b, count: 4"}} {
    if (with_b) rig_.connect(1);
    rig_.connect(0);
  }

  struct Run {
    [[nodiscard]] Duration p99() const { return waits[waits.size() * 99 / 100]; }
    [[nodiscard]] double share_of_b() const { return double(at_b) / (at_a + at_b); }

    std::vector<Duration> waits;  ///< Of good replies, sorted.
    unsigned failed = 0, at_a = 0, at_b = 0;
  };

  /// Each host takes that long over a request.
  Run offer(double rate, Duration length, Duration of_a, Duration of_b) {
    constexpr Duration kPass = 10us;
    Run run;
    std::poisson_distribution<unsigned> arrivals{rate * seconds(kPass)};
    for (const Time end = rig_.now() + length; rig_.now() < end; rig_.pass(kPass)) {
      for (unsigned count = arrivals(random_); count > 0; --count)
        sent_at_[rig_.send("x", 0, static_cast<std::uint16_t>(1 + random_() % 500))] = rig_.now();
      a_.step({}, of_a);
      b_.step({}, of_b);
      for (const Answer& answer : rig_.take_answers()) {
        const Duration wait = rig_.now() - sent_at_.extract(answer.id).mapped();
        answer.status == framing::Status::kOk ? run.waits.push_back(wait) : static_cast<void>(++run.failed);
      }
    }
    std::ranges::sort(run.waits);
    run.at_a = a_.take_count();
    run.at_b = b_.take_count();
    return run;
  }
  [[nodiscard]] bool is_set_aside(std::size_t host) const {
    return rig_.ledger().loads[0].hosts.at(host).set_aside;
  }
  Rig& rig() { return rig_; }

 private:
  Rig rig_;
  PacedHost a_{rig_, 0}, b_{rig_, 1};
  std::mt19937 random_{1};
  std::map<std::uint64_t, Time> sent_at_;
};

constexpr Duration kQuick = TwoHosts::kQuick;
constexpr double kCapacityOfOne = 4 / 50e-6;

TEST(SlowHost, AThousandTimesSlowerLeavesTheP99AsWithoutIt) {
  for (const double share : {0.01, 0.2, 0.7}) {
    const Duration length = share < 0.1 ? 3s : 1s;
    const Duration alone = TwoHosts{false}.offer(share * kCapacityOfOne, length, kQuick, kQuick).p99();
    TwoHosts both;
    const TwoHosts::Run run = both.offer(share * kCapacityOfOne, length, kQuick, 1000 * kQuick);
    EXPECT_LE(run.p99(), 2 * alone) << share;
    EXPECT_EQ(run.failed, 0U);
    EXPECT_GT(run.at_b, 3U);  // It is still probed.
    EXPECT_EQ(std::pair(both.is_set_aside(0), both.is_set_aside(1)), std::pair(false, true));
  }
}

TEST(SlowHost, GetsItsShareBackOnceAProbeShowsThatItHasRecovered) {
  TwoHosts hosts;
  hosts.offer(20'000, 300ms, kQuick, 1000 * kQuick);
  ASSERT_TRUE(hosts.is_set_aside(1));
  hosts.offer(20'000, 300ms, kQuick, kQuick);
  EXPECT_FALSE(hosts.is_set_aside(1));
  const TwoHosts::Run run = hosts.offer(1.6 * kCapacityOfOne, 200ms, kQuick, kQuick);
  EXPECT_NEAR(run.share_of_b(), 0.5, 0.1);
  EXPECT_EQ(run.failed, 0U);
}

TEST(SlowHost, OneThatTurnsSlowOrHangsIsLeftWithinAFewBatches) {
  for (const Duration slow : {Duration{50ms}, Duration{1h}}) {
    TwoHosts hosts;
    hosts.offer(5'000, 300ms, kQuick, kQuick);
    EXPECT_LT(hosts.offer(5'000, 1s, slow, kQuick).at_a, 30U);
    EXPECT_TRUE(hosts.is_set_aside(0));
  }
}

TEST(SlowHost, OneHungWorkerLeavesItsHostInUse) {
  TwoHosts hosts;
  hosts.offer(5'000, 300ms, kQuick, kQuick);
  while (hosts.offer(50'000, 10us, 1h, kQuick).at_a == 0) {
  }
  hosts.offer(0, 100ms, kQuick, kQuick);
  const TwoHosts::Run run = hosts.offer(1.4 * kCapacityOfOne, 300ms, kQuick, kQuick);
  EXPECT_FALSE(hosts.is_set_aside(0));
  EXPECT_NEAR(run.share_of_b(), 4.0 / 7, 0.1);
  EXPECT_EQ(run.failed, 0U);
}

TEST(SlowHost, ASlowFirstRequestDoesNotSetItAside) {
  TwoHosts hosts;
  while (hosts.offer(100, 10us, kQuick, 300ms).at_b == 0) {
  }
  hosts.offer(20, 400ms, kQuick, kQuick);
  EXPECT_FALSE(hosts.is_set_aside(1));
}

TEST(SlowHost, AtLowLoadTheQuickerOfTwoGetsNearlyAll) {
  EXPECT_LT(TwoHosts{}.offer(2'000, 1s, kQuick, 2 * kQuick).share_of_b(), 0.05);
  EXPECT_GT(TwoHosts{}.offer(2'000, 1s, 2 * kQuick, kQuick).share_of_b(), 0.95);
}

TEST(SlowHost, HelpsWhenTheQuickOneCannotKeepUp) {
  TwoHosts hosts;
  const TwoHosts::Run run = hosts.offer(1.1 * kCapacityOfOne, 1s, kQuick, 5 * kQuick);
  EXPECT_EQ(run.failed, 0U);
  EXPECT_GT(run.share_of_b(), 0.08);
}

TEST(SlowHost, ServesAllOnceTheQuickOneHasGone) {
  TwoHosts hosts;
  hosts.offer(50, 1s, kQuick, 20 * kQuick);
  ASSERT_TRUE(hosts.is_set_aside(1));
  hosts.rig().order(0, nf::ChannelHandoff::Order::kDrain);
  const TwoHosts::Run run = hosts.offer(500, 300ms, kQuick, 20 * kQuick);
  EXPECT_EQ(std::pair(run.failed, run.at_a), std::pair(0U, 0U));
  EXPECT_LT(run.p99(), 4ms);
}

TEST(SlowHost, KeepsItsFlowsUnderDispatchByFlow) {
  EXPECT_NEAR((TwoHosts{true, ", dispatch: flow"}.offer(2'000, 1s, kQuick, 10 * kQuick).share_of_b()), 0.5,
              0.1);
}

}  // namespace
}  // namespace margay::testing
