// What the ledger says of where a fault lies.
#include <gtest/gtest.h>

#include <random>

#include "service/sender_census.hpp"
#include "support/rig.hpp"

namespace margay::testing {
namespace {

using namespace std::chrono_literals;

TEST(SenderCensus, FindsTheHeavySendersAmongManyAtAnyRate) {
  for (const unsigned per_millisecond : {1U, 48U, 1600U}) {
    std::mt19937 random{1};
    nf::SenderCensus census;
    nf::HeavySenders told;
    std::vector<nf::Arrival> burst(std::min(per_millisecond, nf::kBurst));
    unsigned turn = 0;
    for (Time now; told.all_per_second == 0; now += 1ms) {
      for (std::size_t bursts = per_millisecond / burst.size(); bursts > 0; --bursts) {
        // They take turns, which a sample at a fixed stride would be blind to.
        for (nf::Arrival& arrival : burst) {
          const auto other = static_cast<std::uint32_t>(10 + random() % 5000);
          arrival.sender.address = IpAddress::v4(++turn % 2 == 0 ? 1 : turn % 4 == 1 ? 2 : other);
        }
        census.note(burst);
      }
      census.review(told, now);
    }
    EXPECT_NEAR(told.all_per_second / 1000, per_millisecond, 0.1 * per_millisecond);
    EXPECT_EQ(told.heaviest[0].address, IpAddress::v4(1));
    EXPECT_EQ(told.heaviest[1].address, IpAddress::v4(2));
    EXPECT_NEAR(told.share_of_heaviest(), 0.5, 0.05);
    EXPECT_LT(told.heaviest[2].per_second, 0.02 * told.all_per_second);
  }
}

TEST(SenderCensus, ForgetsASenderThatHasStoppedAndSeesAFewAfterAFlood) {
  nf::SenderCensus census;
  nf::HeavySenders told;
  Time now;
  const auto run = [&](std::uint32_t sender, unsigned each_ms, unsigned every_ms) {
    for (unsigned ms = 0; ms < 4100; ++ms, now += 1ms) {
      for (unsigned i = 0; i < each_ms && ms % every_ms == 0; ++i) census.note(IpAddress::v4(sender));
      census.review(told, now);
    }
  };
  run(1, 200, 1);
  run(2, 1, 100);
  EXPECT_EQ(told.heaviest[0].address, IpAddress::v4(2));
  EXPECT_NEAR(told.heaviest[0].per_second, 10, 1);
  run(2, 0, 1);
  EXPECT_EQ(told.share_of_heaviest(), 0);
}

TEST(Stall, IsEveryWorkerHeldUpForAWholeTimeoutAndEndsWithTheFirstProgress) {
  Rig rig{{"name: s, kernel: echo, batch: 1, timeout: 2s"}, {"service: s, host: a, count: 2"}};
  rig.connect();
  const nf::ServiceLoad& load = rig.ledger().loads[0];
  const auto wait = [&](Duration length) {
    for (const Time end = rig.now() + length; rig.now() < end;) rig.pass(10ms);
  };
  rig.send("hangs");
  wait(3s);
  EXPECT_FALSE(load.stalled);  // The other worker may be sound.
  EXPECT_EQ(std::tuple(load.hosts[0].in_flight, load.hosts[0].overdue_workers), std::tuple(1U, 1U));
  EXPECT_GT(load.hosts[0].oldest, 2900ms);
  rig.send("hangs too");
  wait(50ms);
  EXPECT_TRUE(load.stalled);
  rig.settle(0);
  wait(20ms);
  EXPECT_FALSE(load.stalled);
}

TEST(Stall, IsNotALongRequestThatIsWithinItsTimeout) {
  Rig rig{{"name: s, kernel: echo, timeout: 60s"}, {"service: s, host: a"}};
  rig.connect();
  rig.send("long");
  for (unsigned pass = 0; pass < 50; ++pass) rig.pass(1s);
  EXPECT_FALSE(rig.ledger().loads[0].stalled);
}

TEST(Witness, IsASenderOfWhatWasDroppedForThatReason) {
  Rig rig{{"name: s, kernel: echo, max_request: 20, timeout: 5ms"}, {"service: s, host: a"}};
  rig.connect();
  const IpEndpoint large{{0x2001'0DB8'0000'0000, 1}, 7};
  const IpEndpoint late{IpAddress::v4(0xC6120009), 9};
  rig.send_from(large, "far too large");
  rig.send_from(late, "");
  rig.edge().deliver({late, 99, ""});
  for (unsigned pass = 0; pass < 10; ++pass) rig.pass(kTick);
  const auto& drops = rig.ledger().loads[0].last_drops;
  EXPECT_EQ(drops[static_cast<std::size_t>(nf::Drop::kTooLarge)].sender, large);
  EXPECT_EQ(drops[static_cast<std::size_t>(nf::Drop::kTimedOut)].sender, late);
  EXPECT_EQ(std::pair(rig.ledger().last_stray.sender, rig.ledger().last_stray.to_port),
            std::pair(late, std::uint16_t{99}));
}

}  // namespace
}  // namespace margay::testing
