#include <gmock/gmock.h>

#include <random>
#include <set>

#include "support/rig.hpp"

namespace margay::testing {
namespace {

using nf::Drop;

const std::string kOversized(2000, 'x');

TEST(SlowEdge, AFloodOfRefusalsCostsAnotherServiceNoReply) {
  std::mt19937 random{1};
  Rig rig{{"name: s, kernel: echo", "name: flooded, kernel: echo"},
          {"service: s, host: a", "service: flooded, host: a"}};
  rig.connect();
  constexpr unsigned kPasses = 200;
  for (unsigned pass = 0; pass < kPasses; ++pass) {
    for (unsigned i = 0; i < 40; ++i) rig.send(i % 5 == 0 ? "x" : kOversized, i % 5 == 0 ? 0 : 1);
    rig.edge().allow_sends(random() % 25);  // Enough for the replies, but not in every pass.
    rig.pass();
    rig.host().turn(0);
  }
  rig.edge().allow_sends(1000);
  rig.settle();
  const std::vector<Answer> answers = rig.take_answers();
  EXPECT_EQ(std::ranges::count(answers, framing::Status::kOk, &Answer::status), 8 * kPasses);
  EXPECT_GT(std::ranges::count(answers, framing::Status::kTooLarge, &Answer::status), 0);
  EXPECT_EQ(rig.ledger().services[0].replies, 8 * kPasses);
  EXPECT_EQ(rig.edge().packets_held(), 0U);
}

TEST(SlowEdge, RepliesWaitInFlightAndLeaveWholeAndInOrder) {
  Rig rig{{"name: s, kernel: echo, batch: 200"}, {"service: s, host: a"}};
  rig.connect();
  rig.edge().allow_sends(0);
  std::vector<Answer> expected;
  for (unsigned i = 0; i < 1000; ++i)
    expected.push_back({rig.send(std::to_string(i)), framing::Status::kOk, std::to_string(i)});
  for (unsigned i = 0; i < 10; ++i) rig.settle();
  const nf::ServiceLedger& ledger = rig.ledger().services[0];
  EXPECT_EQ(std::tuple(ledger.replies, ledger.in_flight), std::tuple(0, 1000));

  for (unsigned sent = 10; sent <= 1000; sent += 10) {
    rig.edge().allow_sends(10);
    rig.settle();
    ASSERT_EQ(ledger.replies, sent);
  }
  EXPECT_EQ(rig.take_answers(), expected);
}

TEST(SlowEdge, ABacklogThatItFillsCountsAsTxFullAndOneThatWorkersFillAsBusy) {
  Rig rig{{"name: s, kernel: echo, backlog: 64", "name: stalled, kernel: echo, backlog: 1"},
          {"service: s, host: a", "service: stalled, host: a"}};
  rig.connect();
  rig.edge().allow_sends(0);
  for (unsigned round = 0; round < 20; ++round) {
    for (unsigned i = 0; i < 32; ++i) rig.send("x");
    rig.send("x", 1);
    rig.settle(1);
    rig.pass(kTick);
  }
  const auto drops = [&](std::size_t service) {
    const nf::Tally<Drop>& dropped = rig.ledger().services[service].dropped;
    return std::tuple(dropped[Drop::kTxFull], dropped[Drop::kBusy]);
  };
  EXPECT_EQ(drops(0), std::tuple(20 * 32 - ring::kMaxBatch - 64, 0));
  EXPECT_EQ(drops(1), std::tuple(0, 19));
}

TEST(SlowEdge, HostsShareItsRoom) {
  Rig rig{{"name: s, kernel: echo, batch: 8", "name: t, kernel: echo, batch: 32"},
          {"service: s, host: a, count: 8", "service: t, host: b"}};
  rig.connect(0);
  rig.connect(1);
  for (unsigned round = 0; round < 200; ++round) {
    for (unsigned i = 0; i < 64; ++i) rig.send("x", i % 2);
    rig.edge().allow_sends(10);
    rig.settle();
  }
  for (const nf::ServiceLedger& service : rig.ledger().services) EXPECT_GT(service.replies, 300U);
}

TEST(SlowEdge, RepliesThatItGivesUpOnAreCounted) {
  Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  rig.connect();
  rig.edge().allow_sends(2);
  for (unsigned i = 0; i < 5; ++i) rig.send("x");
  rig.settle();
  rig.edge().stop_holding();
  rig.pass();
  const nf::ServiceLedger& ledger = rig.ledger().services[0];
  EXPECT_EQ(std::tuple(ledger.replies, ledger.dropped[Drop::kTxFull], ledger.in_flight), std::tuple(2, 3, 0));
  EXPECT_EQ(rig.edge().packets_held(), 0U);
}

TEST(Endpoints, AnIpv6ClientIsServedUnlessItIsNoSingleMachine) {
  constexpr IpAddress kOne{0x2001'0DB8'0000'0000, 1};
  constexpr IpAddress kAllNodes{0xFF02'0000'0000'0000, 1};
  Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  rig.connect();
  for (const IpAddress address : {kOne, kAllNodes, IpAddress{}}) {
    rig.edge().deliver({{address, 7}, 1, margay_request(1, "x")});
  }
  rig.settle();
  const auto replies = rig.edge().take_replies();
  ASSERT_EQ(replies.size(), 1U);
  EXPECT_EQ(replies[0].client, (IpEndpoint{kOne, 7}));
  EXPECT_EQ(rig.ledger().services[0].dropped[Drop::kNotAllowed], 2U);

  config::Network restricted;
  restricted.allow = {{IpAddress::v4(0), 0}};
  EXPECT_FALSE(nf::ClientPolicy{restricted}.admits(kOne));
}

TEST(Endpoints, NeighboursHaveFlowsOfTheirOwnAndIpv4KeepsItsNumber) {
  EXPECT_EQ((IpEndpoint{kClientAddress, 0x1234}.flow()), 0xC612'0001'1234U);
  std::set<std::uint64_t> flows;
  for (std::uint64_t i = 0; i < 4096; ++i) {
    const IpEndpoint sender{{0x2001'0DB8'0000'0000 + i % 16, i / 16 % 16},
                            static_cast<std::uint16_t>(i / 256)};
    EXPECT_GT(*flows.insert(sender.flow()).first, std::uint64_t{1} << 48U);
  }
  EXPECT_EQ(flows.size(), 4096U);
}

}  // namespace
}  // namespace margay::testing
