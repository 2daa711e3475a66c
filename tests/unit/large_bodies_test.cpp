// Large bodies: on lines of the bus for a GPU, and gathered from their messages by a link that can.
#include <gtest/gtest.h>

#include <random>

#include "support/rig.hpp"
#include "support/simulated_link.hpp"

namespace margay::testing {
namespace {

TEST(LargeBodies, OfAFullBatchStartOnLinesOfTheBusOnlyForAGpu) {
  constexpr unsigned kCount = 8;
  for (const bool across_bus : {false, true}) {
    Rig rig{{"name: s, kernel: echo, batch: 8, max_request: 800"},
            {"service: s, host: a"},
            nf::make_peer,
            across_bus};
    rig.connect();
    for (unsigned i = 0; i < kCount; ++i) rig.send(std::string(784, 'x'));
    rig.pass();
    ASSERT_EQ(rig.host().next_batch(0), kCount);
    const ring::WorkerLayout& worker = rig.host().layout().workers.front();
    const auto* table =
        reinterpret_cast<const ring::Descriptor*>(&rig.host().region()[worker.requests.offset]);
    const auto on_lines = std::count_if(table + 1, table + 1 + kCount, [](ring::Descriptor call) {
      return (call.body_at | call.room_at) * ring::kAlignment % ring::kBusLine == 0;
    });
    EXPECT_EQ(on_lines, across_bus ? kCount : 0);
  }
}

class Gathering : public ::testing::Test {
 protected:
  Gathering() {
    auto link = std::make_unique<SimulatedLink>(rig_.host().region(), rig_.host().layout(),
                                                SimulatedLink::Options{.most_pieces = 3}, random_);
    link_ = link.get();
    rig_.connect(0, std::move(link));
  }
  void run() {
    for (unsigned step = 0; step < 2000; ++step) {
      link_->step();
      rig_.host().turn(0);
      rig_.pass();
    }
  }

  std::mt19937 random_{1};
  Rig rig_{{"name: s, kernel: echo, timeout: 10ms"}, {"service: s, host: a"}};
  SimulatedLink* link_;
};

TEST_F(Gathering, CopiesNoByteOfLargeBodiesThatThePortHasChecked) {
  for (unsigned i = 0; i < 5; ++i) rig_.send(std::string(600 + i, 'x'));
  run();
  EXPECT_EQ(link_->pieces_gathered(), 6U);
  const ring::Ring& requests = rig_.host().layout().workers.front().requests;
  const std::byte* bodies = link_->image() + requests.offset + ring::request_table_bytes(5);
  EXPECT_EQ(std::count(bodies, bodies + 4000, std::byte{}), 4000);
  const std::vector<Answer> answers = rig_.take_answers();
  ASSERT_EQ(answers.size(), 5U);
  for (const Answer& answer : answers) EXPECT_EQ(answer.body, std::string(600 + answer.id, 'x'));
}

TEST_F(Gathering, CopiesABatchWithAChecksumThatIsYetToBeChecked) {
  rig_.send(std::string(600, 'x'));
  rig_.edge().deliver({{kClientAddress, 1}, 1, margay_request(9, std::string(600, 'y')), 1});
  rig_.send(std::string(600, 'x'));
  run();
  EXPECT_EQ(rig_.ledger().frames[nf::Frame::kBadChecksum], 1U);
  EXPECT_EQ(rig_.take_answers().size(), 2U);
}

TEST_F(Gathering, ARequestTimesOutOnlyOnceTheLinkHasReadIt) {
  for (unsigned i = 0; i < 2; ++i) rig_.send(std::string(600, 'x'));
  for (unsigned pass = 0; pass < 50; ++pass) rig_.pass(kTick);
  EXPECT_EQ(rig_.edge().packets_held(), 2U);
  for (unsigned step = 0; step < 2000; ++step) link_->step();
  for (unsigned pass = 0; pass < 2; ++pass) rig_.pass(kTick);
  EXPECT_EQ(rig_.ledger().services[0].dropped[nf::Drop::kTimedOut], 2U);
}

TEST_F(Gathering, AFailedWorkerKeepsItsMessagesUntilTheLinkHasReadThem) {
  for (unsigned i = 0; i < 2; ++i) rig_.send(std::string(600, 'x'));
  rig_.pass();
  rig_.blame(0, 0, nf::ChannelHandoff::Blame::kFailed);
  for (unsigned pass = 0; pass < 3; ++pass) rig_.pass(kTick);
  EXPECT_EQ(rig_.edge().packets_held(), 2U);
  for (unsigned step = 0; step < 2000; ++step) link_->step();
  for (unsigned pass = 0; pass < 2; ++pass) rig_.pass(kTick);
  EXPECT_EQ(rig_.ledger().services[0].dropped[nf::Drop::kHostLost], 2U);
}

TEST_F(Gathering, ALinkThatIsGivenUpReadsNoMoreOfItsMessages) {
  for (unsigned i = 0; i < 2; ++i) rig_.send(std::string(600, 'x'));
  rig_.pass();
  rig_.order(0, nf::ChannelHandoff::Order::kAbandon);
  EXPECT_EQ(rig_.edge().packets_held(), 0U);
  for (unsigned step = 0; step < 2000; ++step) link_->step();
  EXPECT_EQ(rig_.host().next_batch(0), std::nullopt);
}

}  // namespace
}  // namespace margay::testing
