#include <gmock/gmock.h>

#include <set>

#include "support/rig.hpp"
#include "support/simulated_link.hpp"

namespace margay::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;
using enum framing::Status;
using Order = nf::ChannelHandoff::Order;

TEST(Dispatch, ALoneRequestGoesAtOnceAndABurstSharesItsWorkRequests) {
  Rig rig{{"name: s, kernel: echo, batch: 32"}, {"service: s, host: a"}};
  rig.connect();
  const auto round_trip = [&](unsigned requests) {
    const nf::Ledger before = rig.ledger();
    for (unsigned i = 0; i < requests; ++i) rig.send("x");
    rig.pass();
    rig.host().turn(0);
    rig.pass();
    rig.pass();
    EXPECT_THAT(rig.take_answers(), SizeIs(requests));
    return rig.ledger().work_requests - before.work_requests;
  };
  const std::uint64_t of_a_batch = round_trip(32);
  EXPECT_EQ(round_trip(2), of_a_batch);
  EXPECT_LT(round_trip(1), of_a_batch);
}

TEST(Dispatch, RequestsAvoidABusyWorkerWhileAnotherIdles) {
  Rig rig{{"name: s, kernel: echo, batch: 1"}, {"service: s, host: a, count: 2"}};
  rig.connect();
  rig.send("slow");
  for (unsigned i = 0; i < 10; ++i) {
    const std::uint64_t id = rig.send("quick");
    rig.settle(0);
    EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{id, kOk, "quick"}));
  }
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kOk, "slow"}));
}

TEST(Dispatch, AFullBacklogRefusesTheNewRequestAndSparesOtherServices) {
  Rig rig{{"name: s, kernel: echo, backlog: 2", "name: t, kernel: echo"},
          {"service: s, host: a", "service: t, host: a"}};
  rig.connect();
  for (const char* body : {"first", "second", "one too many"}) rig.send(body);
  rig.send("other", 1);
  rig.settle(0);
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{2, kBusy, ""}, Answer{3, kOk, "other"}));
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kOk, "first"}, Answer{1, kOk, "second"}));
  EXPECT_EQ(rig.edge().packets_held(), 0U);
}

TEST(Load, ShowsWhereRequestsWaitAndForHowLong) {
  Rig rig{{"name: s, kernel: echo, batch: 2"}, {"service: s, host: a"}};
  rig.connect();
  for (unsigned i = 0; i < 9; ++i) rig.send("x");
  rig.pass();
  rig.pass(kTick);
  rig.send("x");
  rig.pass();
  rig.pass(2 * kTick);
  const nf::ServiceLoad& load = rig.ledger().loads[0];
  EXPECT_EQ(std::tuple(load.queued, load.workers_up, load.workers_busy), std::tuple(2, 1, 1));

  rig.settle();
  rig.pass(kTick);
  EXPECT_EQ(std::tuple(load.queued, load.workers_up, load.workers_busy), std::tuple(0, 1, 0));
  EXPECT_EQ(load.batch_requests.counts[nf::Histogram::bucket_of(2)], 5U);
  EXPECT_EQ(load.queued_us.counts[0], 8U);
  EXPECT_EQ(load.queued_us.sum, 3000U + 2000U);
  EXPECT_EQ(load.at_host_us.counts[nf::Histogram::bucket_of(3000)], 8U);
  EXPECT_EQ(load.at_host_us.sum, 8 * 3000U);
}

TEST(Load, AValueFallsUnderTheFirstBoundThatHoldsIt) {
  using nf::Histogram;
  EXPECT_EQ(Histogram::bucket_of(0), 0U);
  for (std::size_t bucket = 0; bucket < Histogram::kBounds; ++bucket) {
    EXPECT_EQ(Histogram::bucket_of(Histogram::bound(bucket)), bucket);
    EXPECT_EQ(Histogram::bucket_of(Histogram::bound(bucket) + 1), bucket + 1);
  }
  EXPECT_EQ(Histogram::bucket_of(~std::uint64_t{0}), Histogram::kBounds);
}

TEST(Dispatch, AFlowMovesOnlyWhenItsOwnHostLeavesOrReturns) {
  Rig rig{{"name: s, kernel: hello, dispatch: flow"},
          {"service: s, host: a, count: 2", "service: s, host: b, count: 2"}};
  const auto places = [&] {
    std::vector<std::string> by_flow;
    for (std::uint16_t flow = 1; flow <= 40; ++flow) {
      rig.send("", 0, flow);
      rig.settle();
      by_flow.push_back(rig.take_answers().at(0).body);
    }
    return by_flow;
  };
  rig.connect(0);
  rig.connect(1);
  const std::vector<std::string> before = places();
  EXPECT_THAT(std::set(before.begin(), before.end()), SizeIs(4));

  rig.order(1, Order::kAbandon);
  const std::vector<std::string> during = places();
  for (std::size_t flow = 0; flow < before.size(); ++flow) {
    EXPECT_EQ(during[flow] == before[flow], before[flow].starts_with("hello from a"));
  }
  rig.connect(1);
  EXPECT_EQ(places(), before);
}

TEST(Timeout, AnOverdueWorkerGetsNoMoreAndItsLateReplyIsNeverSent) {
  Rig rig{{"name: s, kernel: echo, timeout: 10ms"}, {"service: s, host: a"}};
  rig.connect();
  rig.send("stuck");
  rig.settle(0);
  rig.pass(11 * kTick);
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kTimedOut, ""}));

  rig.send("next");
  rig.settle(0);
  EXPECT_EQ(rig.host().turn(0), detail::Turn::kWorked);
  EXPECT_EQ(rig.host().turn(0), detail::Turn::kIdle);
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{1, kOk, "next"}));
}

/// One request is held by a worker of host `a`, and host `b` is idle.
class HostLoss : public ::testing::Test {
 protected:
  Rig& hold_request(const std::string& keys) {
    rig_.emplace(std::vector{"name: s, kernel: echo, " + keys},
                 std::vector<std::string>{"service: s, host: a", "service: s, host: b"});
    rig_->connect(0);
    rig_->send("held");
    rig_->pass();
    rig_->connect(1);
    return *rig_;
  }

 private:
  std::optional<Rig> rig_;
};

TEST_F(HostLoss, FailsARequestThatMustNotRunTwice) {
  Rig& rig = hold_request("idempotent: false");
  rig.order(0, Order::kAbandon);
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kHostLost, ""}));
}

TEST_F(HostLoss, RunsAnIdempotentRequestElsewhere) {
  Rig& rig = hold_request("idempotent: true");
  rig.order(0, Order::kAbandon);
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kOk, "held"}));
}

TEST_F(HostLoss, RunsItElsewhereOnlyOnce) {
  Rig& rig = hold_request("idempotent: true");
  rig.order(0, Order::kAbandon);
  rig.connect(0);
  rig.order(1, Order::kAbandon);
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kHostLost, ""}));
}

TEST_F(HostLoss, NeverRunsItElsewhereAfterAKernelFault) {
  Rig& rig = hold_request("idempotent: true");
  rig.order(0, Order::kAbandonFaulted);
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kHostLost, ""}));
}

TEST_F(HostLoss, ADrainingHostKeepsItsChannelUntilItsRepliesAreRead) {
  Rig& rig = hold_request("idempotent: false");
  rig.order(0, Order::kDrain);
  rig.send("later");
  rig.settle(0);
  rig.pass(kTick);
  EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kInUse);
  rig.settle();
  rig.pass(kTick);
  EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kEmpty);
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{1, kOk, "later"}, Answer{0, kOk, "held"}));
}

TEST(Drain, TheOnlyHostServesWhatWasQueuedAndNothingNew) {
  for (const char* dispatch : {"least_loaded", "flow"}) {
    Rig rig{{std::string{"name: s, kernel: echo, batch: 1, dispatch: "} + dispatch}, {"service: s, host: a"}};
    rig.connect();
    std::vector<Answer> expected{{10, kNoHost, ""}};
    for (unsigned i = 0; i < 10; ++i) expected.push_back({rig.send("queued"), kOk, "queued"});
    rig.pass();
    rig.order(0, Order::kDrain);
    rig.send("new");
    rig.settle();
    rig.pass(kTick);
    EXPECT_EQ(rig.take_answers(), expected);
    EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kEmpty);
  }
}

TEST_F(HostLoss, AFlowThatRunsElsewhereKeepsItsOrder) {
  for (std::uint16_t flow = 1; flow <= 8; ++flow) {  // Some of these are on each host.
    Rig& rig = hold_request("idempotent: true, dispatch: flow, batch: 1");
    rig.settle();
    rig.take_answers();
    std::vector<Answer> expected(9);
    for (Answer& answer : expected) answer = {rig.send("x", 0, flow), kOk, "x"};
    rig.pass();
    rig.order(0, Order::kAbandon);
    rig.settle();
    EXPECT_EQ(rig.take_answers(), expected);
  }
}

TEST_F(HostLoss, ADrainingHostTakesWhatTheLastOtherOneLeaves) {
  Rig& rig = hold_request("idempotent: true");
  rig.order(0, Order::kDrain);
  rig.send("at b");
  rig.pass();
  rig.order(1, Order::kAbandon);
  rig.settle();
  EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kOk, "held"}, Answer{1, kOk, "at b"}));
}

TEST(Timeout, ARequestThatRunsElsewhereStillTimesOutOnTime) {
  for (const std::string dispatch : {"least_loaded", "flow"}) {
    Rig rig{{"name: s, kernel: echo, idempotent: true, batch: 1, timeout: 100ms, dispatch: " + dispatch},
            {"service: s, host: a, count: 3", "service: s, host: b"}};
    rig.connect(0);
    rig.connect(1);
    const Time first = rig.now() + kTick;
    for (std::uint16_t flow = 1; flow <= 40; ++flow) {
      rig.send("x", 0, flow);
      rig.pass(kTick);
    }
    rig.order(0, Order::kAbandon);
    rig.pass(first + 100 * kTick - rig.now());
    rig.pass(kTick);
    EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kTimedOut, ""})) << dispatch;
  }
}

TEST(RequestList, MergesByArrivalWithTheNewcomersFirstAmongEquals) {
  std::mt19937 random{1};
  for (unsigned trial = 0; trial < 300; ++trial) {
    std::vector<nf::Request> requests(1 + random() % 12);
    std::array<nf::RequestList, 2> lists;
    std::set<std::tuple<Time, std::size_t, nf::Request*>> expected;
    Time arrival;
    for (nf::Request& request : requests) {
      request.arrival = arrival += random() % 2 * kTick;
      const std::size_t list = &request == &requests.front() ? trial % 2 : random() % 2;
      lists[list].push_back(request);
      expected.emplace(arrival, list, &request);
    }
    lists[1].merge(lists[0]);
    ASSERT_EQ(lists[1].back(), std::get<2>(*expected.rbegin()));
    for (const auto& each : expected) ASSERT_EQ(&lists[1].pop_front(), std::get<2>(each));
    ASSERT_TRUE(lists[1].empty());
  }
}

TEST(LinkFailure, ABrokenOrSilentLinkIsGivenUp) {
  for (const bool broken : {true, false}) {
    std::mt19937 random{1};
    Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
    auto link = std::make_unique<SimulatedLink>(rig.host().region(), rig.host().layout(),
                                                SimulatedLink::Options{}, random);
    if (broken) link->break_down();
    rig.connect(0, std::move(link));
    rig.send("lost");
    rig.pass();
    rig.pass(broken ? kTick : 1001 * kTick);
    rig.pass(kTick);
    EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kFailed);
    rig.send("too late");
    rig.order(0, Order::kAbandon);
    EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kHostLost, ""}, Answer{1, kNoHost, ""}));
    EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kEmpty);
  }
}

TEST(LinkFailure, NoBatchIsStagedOnceTheLinkOrItsHostIsKnownToBeGone) {
  for (const bool link_breaks : {true, false}) {
    std::mt19937 random{1};
    Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a", "service: s, host: b"}};
    auto link = std::make_unique<SimulatedLink>(rig.host().region(), rig.host().layout(),
                                                SimulatedLink::Options{}, random);
    if (link_breaks) link->break_down();
    rig.connect(0, std::move(link));
    rig.send("lost");
    rig.offer(1, nullptr, false);
    rig.pass();
    if (!link_breaks) {
      rig.pass(kTick);
      rig.handoff().order = Order::kAbandon;
    }
    // With the clock stopped, no housekeeping falls due.
    for (unsigned i = 0; i < 4; ++i) {
      rig.send("later");
      rig.pass();
    }
    rig.settle();
    EXPECT_EQ(rig.ledger().services[0].replies, 4U) << link_breaks;
  }
}

/// A request has been published, and the test then writes into the region.
class Tampering : public ::testing::Test {
 protected:
  Tampering() {
    rig.connect();
    rig.send("request");
    rig.pass();
  }

  void overwrite(std::uint64_t offset, const auto& value) {
    std::memcpy(&rig.host().region()[offset], &value, sizeof value);
  }
  const ring::WorkerLayout& rings() { return rig.host().layout().workers.front(); }

  void expect_link_dropped() {
    rig.settle(0);
    rig.pass(kTick);
    EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kFailed);
    rig.order(0, Order::kAbandon);
    EXPECT_THAT(rig.take_answers(), ElementsAre(Answer{0, kHostLost, ""}));
    EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kEmpty);
  }

  void expect_worker_parked() {
    rig.settle();
    EXPECT_TRUE(rig.host().mailbox(0).violated());
    EXPECT_THAT(rig.take_answers(), IsEmpty());
  }

  Rig rig{{"name: s, kernel: echo, express: {workers: 0}"}, {"service: s, host: a"}};
};

TEST_F(Tampering, AReplyLongerThanItsRoomDropsTheLink) {
  rig.host().turn(0);
  overwrite(rings().replies.offset, ring::Result{ring::Outcome::kReply, 8});
  expect_link_dropped();
}

TEST_F(Tampering, ACounterAheadOfWhatWasPublishedDropsTheLink) {
  overwrite(rig.host().layout().done_at, ring::Counter::of(ring::kFirstCount + 2));
  expect_link_dropped();
}

TEST_F(Tampering, ACounterThatStaysTornDropsTheLink) {
  overwrite(rig.host().layout().done_at, ring::Counter::of(ring::kFirstCount).word + 1);
  rig.settle(0);
  rig.pass(1000 * kTick);
  EXPECT_EQ(rig.channel().failure(), nullptr);
  rig.pass(kTick);
  expect_link_dropped();
}

TEST_F(Tampering, ABodyOutsideItsBatchParksTheWorker) {
  overwrite(rings().requests.offset + sizeof(ring::BatchHeader), ring::Descriptor{2, 17, 1, 7, 1});
  expect_worker_parked();
}

TEST_F(Tampering, ARoomOutsideItsBatchParksTheWorker) {
  overwrite(rings().requests.offset + sizeof(ring::BatchHeader), ring::Descriptor{2, 7, 0xFFFF, 7, 1});
  expect_worker_parked();
}

TEST_F(Tampering, ABatchOfTooManyRequestsParksTheWorker) {
  overwrite(rings().requests.offset, std::uint32_t{ring::kMaxBatch + 1});
  expect_worker_parked();
}

}  // namespace
}  // namespace margay::testing
