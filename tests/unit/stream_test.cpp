#include <gtest/gtest.h>

#include <random>

#include "support/rig.hpp"
#include "support/simulated_link.hpp"

namespace margay::testing {
namespace {

constexpr std::size_t kMib = 1U << 20U;

std::string noise(std::size_t bytes, unsigned seed) {
  std::mt19937 random{seed};
  std::string period(std::min<std::size_t>(bytes, 4099), 0);
  for (char& byte : period) byte = static_cast<char>(random());
  std::string all;
  while (all.size() < bytes) all += period;
  return all.substr(0, bytes);
}

std::string as_reply(std::string request, framing::Status status = framing::Status::kOk) {
  request[3] = 1;
  request[4] = static_cast<char>(status);
  return request;
}

std::string sockperf_message(char flags, const std::string& body) {
  return std::string{"12345678\0", 9} + flags + with_length(std::string(14 + body.size(), 0)).substr(0, 4) +
         body;
}

struct Exchange {
  std::string keys;
  std::string sent;
  std::string expected;
};

std::vector<Exchange> exchanges() {
  std::vector<Exchange> all{{"framing: margay", "", ""},
                            {"framing: raw", "", ""},
                            {"framing: raw, length_bytes: 2", "", ""},
                            {"framing: sockperf", "", ""}};
  // The first is over max_request, and comes first so that its refusal overtakes no reply.
  all[0].sent = with_length(margay_request(9, std::string(60, 'x')));
  all[0].expected = with_length(as_reply(margay_request(9, ""), framing::Status::kTooLarge));
  all[3].sent = sockperf_message(3, std::string(60, 'x'));
  for (const std::string body : {"one", "", "a longer body, of some thirty bytes", "z"}) {
    all[0].sent += with_length(margay_request(body.size(), body));
    all[0].expected += with_length(as_reply(margay_request(body.size(), body)));
    all[1].expected = all[1].sent += with_length(body);
    all[2].expected = all[2].sent += with_length(body, 2);
    all[3].sent += sockperf_message(3, body);
    all[3].expected += sockperf_message(2, body);
  }
  return all;
}

TEST(Stream, CutAtAnyByteOrAtEveryOneItGivesTheSameReplies) {
  for (const auto& [keys, sent, expected] : exchanges()) {
    Rig rig{{"name: s, kernel: echo, tcp_port: 1, max_request: 64, " + keys}, {"service: s, host: a"}};
    rig.connect();
    for (std::size_t cut = 0; cut <= sent.size(); ++cut) {
      const auto client = rig.open_stream();
      client->send(sent.substr(0, cut));
      rig.settle();
      client->send(sent.substr(cut));
      rig.settle();
      ASSERT_EQ(client->received, expected) << keys << ", cut at " << cut;
    }
    const auto client = rig.open_stream();
    client->room = 0;
    for (const char byte : sent + std::string(expected.size(), 0)) {
      if (client->unread.size() < sent.size()) client->send({&byte, 1});
      client->make_room(1);
      rig.settle();
    }
    EXPECT_EQ(client->received, expected) << keys;
  }
}

TEST(Stream, ASlowKernelNeverTimesOutWhatOneClientPipelines) {
  Rig rig{{"name: s, kernel: echo, tcp_port: 1, batch: 1, timeout: 100ms"}, {"service: s, host: a"}};
  rig.connect();
  const auto client = rig.open_stream();
  for (unsigned id = 0; id < 500; ++id) client->send(with_length(margay_request(id, "")));
  for (unsigned turn = 0; turn < 600; ++turn) {
    rig.host().turn(0);
    for (unsigned pass = 0; pass < 5; ++pass) rig.pass(kTick);
  }
  EXPECT_EQ(rig.ledger().services[0].replies, 500);
}

TEST(Stream, AFloodOfDatagramsAndManyConnectionsEachLeaveTheOtherPlaces) {
  Rig rig{{"name: s, kernel: echo, tcp_port: 1, backlog: 8"}, {"service: s, host: a"}};
  rig.connect();
  std::vector<std::shared_ptr<StreamClient>> clients;
  for (unsigned i = 0; i < 20; ++i) {
    clients.push_back(rig.open_stream());
    for (unsigned id = 0; id < 5; ++id) clients.back()->send(with_length(margay_request(id, "")));
  }
  rig.pass();
  EXPECT_EQ(rig.ledger().services[0].in_flight, 6);
  for (unsigned round = 0; round < 100; ++round) {
    for (unsigned i = 0; i < 16; ++i) rig.send("");
    rig.pass();
    rig.host().turn(0);
  }
  rig.settle();
  for (const auto& client : clients) EXPECT_EQ(client->received.size(), 5 * 20);
  EXPECT_GT(std::ranges::count(rig.take_answers(), framing::Status::kOk, &Answer::status), 20);
}

TEST(Stream, RefusalsDoNotWidenAConnectionsWindow) {
  Rig rig{{"name: s, kernel: echo, tcp_port: 1, max_request: 100"}, {"service: s, host: a"}};
  rig.connect();
  const auto client = rig.open_stream();
  for (unsigned id = 0; id < 50; ++id)
    client->send(with_length(margay_request(id, "")) + with_length(margay_request(id, noise(200, id))));
  for (unsigned i = 0; i < 20; ++i) rig.pass();
  EXPECT_EQ(rig.ledger().services[0].in_flight, 2);
}

/// A service of large requests and one of small ones, behind one link that takes every liberty.
class WideBatches : public ::testing::Test {
 protected:
  WideBatches() {
    auto link = std::make_unique<SimulatedLink>(
        rig_.host().region(), rig_.host().layout(),
        SimulatedLink::Options{.send_queue_depth = 8, .orders_writes = false}, random_);
    link_ = link.get();
    rig_.connect(0, std::move(link), true);
  }

  void step() {
    rig_.pass();
    for (unsigned i = 0; i < 40; ++i) link_->step();
    for (std::size_t worker = 0; worker < rig_.host().workers(); ++worker) rig_.host().turn(worker);
    rig_.host(1).turn(0);
  }
  template <class Condition>
  unsigned steps_until(const Condition& holds) {
    unsigned steps = 0;
    for (; !holds() && steps < 100'000; ++steps) step();
    return steps;
  }

  std::mt19937 random_{7};
  Rig rig_{{"name: large, kernel: echo, tcp_port: 1, framing: raw, max_request: 4MiB, idempotent: true",
            "name: small, kernel: echo"},
           {"service: large, host: a, count: 2", "service: small, host: a", "service: large, host: b"}};
  SimulatedLink* link_ = nullptr;
};

TEST_F(WideBatches, AnyMixOfSizesComesBackInOrder) {
  std::array clients{rig_.open_stream(), rig_.open_stream(), rig_.open_stream()};
  for (unsigned i = 0; i < 90; ++i) {
    constexpr std::array<std::size_t, 6> kMost{20, 2000, 66'000, 66'000, 300'000, kMib};
    const std::size_t most = kMost.at(random_() % kMost.size());
    clients.at(i % 3)->send(with_length(noise(most - random_() % std::min<std::size_t>(most, 600), i)));
  }
  for (const auto& client : clients) {
    steps_until([&] { return client->received.size() >= client->unread.size(); });
    EXPECT_TRUE(client->received == client->unread);
  }
  rig_.pass(kTick);
  EXPECT_EQ(rig_.ledger().loads[0].connections.backlog_bytes, 0);
}

TEST_F(WideBatches, AnotherServicesSmallRequestsGoByInEveryPhase) {
  const auto round_trip = [&] {
    rig_.send("ping", 1);
    return steps_until([&] { return !rig_.take_answers().empty(); });
  };
  const auto client = rig_.open_stream();
  client->send(with_length(noise(4 * kMib, 1)));
  unsigned trips = 0;
  for (; client->received.size() < client->unread.size() && trips < 1000; ++trips) {
    const std::size_t before = client->read_at + client->received.size();
    const unsigned steps = round_trip();
    // Each of the large request's four phases takes at least sixteen.
    EXPECT_LT(steps, 16);
    EXPECT_LE(client->read_at + client->received.size() - before, std::size_t{steps} * 6 * 65536);
  }
  EXPECT_TRUE(client->received == client->unread);
  EXPECT_GT(trips, 8);
}

TEST_F(WideBatches, AHostThatIsLostAtAnyStepCostsAnIdempotentRequestNothing) {
  rig_.connect(1);
  for (unsigned lost_at = 0; lost_at < 60; lost_at += 2) {
    const auto client = rig_.open_stream();
    client->send(with_length(noise(kMib, lost_at)));
    for (unsigned i = 0; i < lost_at / 2; ++i) step();
    rig_.order(0, nf::ChannelHandoff::Order::kAbandon);
    auto link = std::make_unique<SimulatedLink>(rig_.host().region(), rig_.host().layout(),
                                                SimulatedLink::Options{}, random_);
    link_ = link.get();
    rig_.connect(0, std::move(link));
    steps_until([&] { return client->received.size() >= client->unread.size(); });
    ASSERT_TRUE(client->received == client->unread) << lost_at;
  }
}

TEST(Stream, ALargeRequestThatTimesOutAtAnyStepLeavesItsWorkerSound) {
  Rig rig{{"name: s, kernel: echo, tcp_port: 1, max_request: 2MiB, timeout: 10ms"}, {"service: s, host: a"}};
  rig.connect();
  const std::string request = margay_request(1, noise(kMib, 1));
  const std::string answered = with_length(as_reply(request));
  const std::string timed_out = with_length(as_reply(margay_request(1, ""), framing::Status::kTimedOut));
  for (unsigned late_at = 0; late_at < 24; ++late_at) {
    const auto client = rig.open_stream();
    client->send(with_length(request));
    for (unsigned step = 0; step < 40; ++step) {
      rig.pass(step == late_at ? 20 * kTick : Duration{});
      rig.host().turn(0);
    }
    ASSERT_TRUE(client->received == answered || client->received == timed_out) << late_at;
  }
  EXPECT_GT(rig.ledger().services[0].dropped[nf::Drop::kTimedOut], 8);
  EXPECT_GT(rig.ledger().services[0].replies, 4);
}

TEST(Stream, WhatFindsNoMemoryWithinItsTimeoutIsBusyAndTheStreamGoesOn) {
  Rig rig{{"name: s, kernel: echo, tcp_port: 1, max_request: 1MiB, backlog_bytes: 2MiB, timeout: 100ms"},
          {"service: s, host: a"}};
  rig.connect();
  const std::string large = with_length(margay_request(1, noise(kMib - 16, 1)));
  const auto holder = rig.open_stream();
  holder->send(large.substr(0, 100'000));
  rig.settle();
  const auto waiter = rig.open_stream();
  waiter->send(large);
  for (unsigned tick = 0; tick < 300; ++tick) rig.pass(kTick);
  EXPECT_EQ(waiter->received, with_length(as_reply(margay_request(1, ""), framing::Status::kBusy)));
  EXPECT_EQ(waiter->read_at, large.size());
  EXPECT_NE(holder->stream, nullptr);
}

}  // namespace
}  // namespace margay::testing
