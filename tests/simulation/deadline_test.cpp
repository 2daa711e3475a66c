#include <fmt/format.h>
#include <gtest/gtest.h>

#include <map>
#include <random>

#include "paced_host.hpp"

namespace margay::testing {
namespace {

using namespace std::chrono_literals;
using framing::Status;
namespace native = framing::native;

void send_with(Rig& rig, std::uint64_t id, std::optional<framing::Microseconds> deadline,
               bool timing = false) {
  framing::Header header = native::make_request(id);
  if (deadline) native::set_deadline(header, *deadline);
  if (timing) header[native::kFlagsAt] |= native::kWantsTiming;
  rig.edge().deliver({{kClientAddress, static_cast<std::uint16_t>(1 + id % 500)},
                      1,
                      std::string{reinterpret_cast<const char*>(header.data()), header.size()} + "body"});
}

struct Kernel {
  const char* name;
  const char* keys;
  Duration a_batch;
  Duration a_request;
  double capacity;  ///< Of two workers.
  bool uneven = false;
};

/// Answers that came within `patience`, a second, as a share of the capacity.
double in_time(const Kernel& kernel, double times_capacity, bool with_deadlines) {
  constexpr auto kPatience = 50ms;
  constexpr Duration kPass = 100us;
  constexpr Duration kLength = 4s;
  Rig rig{{fmt::format("name: s, kernel: echo, {}", kernel.keys)}, {"service: s, host: a, count: 2"}};
  rig.connect();
  PacedHost host{rig, 0};
  std::mt19937 random{1};
  std::poisson_distribution<unsigned> arrivals{times_capacity * kernel.capacity * seconds(kPass)};
  std::vector<Time> sent_at;
  unsigned good = 0;
  for (const Time end = rig.now() + kLength; rig.now() < end; rig.pass(kPass)) {
    for (unsigned count = arrivals(random); count > 0; --count) {
      send_with(rig, sent_at.size(), with_deadlines ? std::optional{kPatience} : std::nullopt);
      sent_at.push_back(rig.now());
    }
    const int percent = kernel.uneven ? 80 + static_cast<int>(random() % 41) : 100;
    host.step(kernel.a_batch * percent / 100, kernel.a_request * percent / 100);
    for (const Answer& answer : rig.take_answers())
      good += answer.status == Status::kOk && rig.now() - sent_at[answer.id] <= kPatience ? 1U : 0U;
  }
  return good / (kernel.capacity * seconds(kLength));
}

class Deadlines : public ::testing::TestWithParam<Kernel> {};

TEST_P(Deadlines, KeepAnswersInTimeNearCapacityAtTwiceAndTenTimesTheLoad) {
  EXPECT_GE(in_time(GetParam(), 2, true), 0.9);
  EXPECT_GE(in_time(GetParam(), 10, true), 0.9);
  EXPECT_LT(in_time(GetParam(), 2, false), 0.2);
}

TEST_P(Deadlines, CostNextToNothingAtHalfTheCapacity) {
  EXPECT_GE(in_time(GetParam(), 0.5, true), 0.98 * in_time(GetParam(), 0.5, false));
}

INSTANTIATE_TEST_SUITE_P(Kernels, Deadlines,
                         ::testing::Values(Kernel{"one_by_one", "batch: 1", {}, 5ms, 400},
                                           Kernel{"uneven", "batch: 1", {}, 5ms, 400, true},
                                           Kernel{"batch_beyond_deadline", "batch: 64", {}, 2ms, 1000},
                                           Kernel{"parallel", "batch: 32", 10ms, {}, 6400},
                                           Kernel{"parallel_in_a_third", "batch: 32", 16ms, {}, 4000},
                                           Kernel{"parallel_in_half", "batch: 32", 25ms, {}, 2560},
                                           Kernel{"serial_in_a_third", "batch: 8", {}, 16ms, 125},
                                           Kernel{"mixed", "batch: 16", 4ms, 250us, 4000, true},
                                           Kernel{"by_flow", "batch: 4, dispatch: flow", {}, 2ms, 1000}),
                         [](const auto& each) { return each.param.name; });

TEST(Deadline, ARequestThatWaitsPastItsOwnIsToldSoAndNeverRun) {
  Rig rig{{"name: s, kernel: echo, batch: 1"}, {"service: s, host: a"}};
  rig.connect();
  for (unsigned id = 0; id < ring::kBatchesPerWorker; ++id) send_with(rig, id, std::nullopt);
  send_with(rig, 10, 5ms);
  send_with(rig, 11, std::nullopt);
  send_with(rig, 12, 5ms);
  send_with(rig, 13, 1s);
  for (unsigned pass = 0; pass < 5; ++pass) rig.pass(kTick);
  EXPECT_EQ(rig.take_answers(), std::vector<Answer>{});
  rig.pass(kTick);
  EXPECT_EQ(rig.take_answers(), (std::vector<Answer>{{10, Status::kDeadlinePassed, ""}}));
  rig.settle();
  std::map<std::uint64_t, Status> statuses;
  for (const Answer& answer : rig.take_answers()) statuses[answer.id] = answer.status;
  EXPECT_EQ(std::tuple(statuses.at(11), statuses.at(12), statuses.at(13)),
            std::tuple(Status::kOk, Status::kDeadlinePassed, Status::kOk));
  EXPECT_EQ(rig.ledger().loads[0].hosts[0].requests, 6U);
  EXPECT_EQ(rig.ledger().services[0].dropped[nf::Drop::kDeadlinePassed], 2U);
}

TEST(Deadline, OneSlowBatchDoesNotTurnAwayABurstThatFollows) {
  Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  rig.connect();
  PacedHost host{rig, 0};
  const auto serve = [&](unsigned requests, Duration each) {
    for (unsigned id = 0; id < requests; ++id) send_with(rig, id, 350ms);
    for (const Time end = rig.now() + 400ms; rig.now() < end; rig.pass(100us)) host.step({}, each);
    return std::ranges::count(rig.take_answers(), Status::kOk, &Answer::status);
  };
  EXPECT_EQ(serve(1, 300ms), 1);
  EXPECT_EQ(serve(50, 100us), 50);
}

TEST(Deadline, ASlowHostTurnsAwayNothingThatAQuickOneCanAnswer) {
  Rig rig{{"name: s, kernel: echo, batch: 1"}, {"service: s, host: a", "service: s, host: b"}};
  rig.connect(0);
  rig.connect(1);
  PacedHost quick{rig, 0};
  PacedHost slow{rig, 1};
  for (unsigned burst = 0; burst < 10; ++burst) {
    for (unsigned id = 0; id < 200; ++id) send_with(rig, id, 1800ms);
    for (const Time end = rig.now() + 2s; rig.now() < end; rig.pass(kTick)) {
      quick.step({}, 2ms);
      slow.step({}, 1500ms);
    }
    rig.take_answers();
  }
  EXPECT_GT(slow.take_count(), 4U);
  EXPECT_EQ(rig.ledger().services[0].dropped[nf::Drop::kDeadlinePassed], 0U);
}

TEST(Timing, TellsOnlyWhoAskedHowLongTheyQueuedAndWereAtTheHost) {
  Rig rig{{"name: s, kernel: echo, batch: 1"}, {"service: s, host: a"}};
  rig.connect();
  for (unsigned id = 0; id < ring::kBatchesPerWorker + 1; ++id) send_with(rig, id, std::nullopt, id % 2 == 0);
  rig.pass();
  rig.pass(200us);
  for (unsigned batch = 0; batch < ring::kBatchesPerWorker; ++batch) rig.host().turn(0);
  rig.settle(0);
  rig.pass(30us);
  rig.settle();
  std::vector<std::optional<framing::Timing>> told;
  for (const MemoryEdge::Packet& reply : rig.edge().take_replies())
    told.push_back(native::timing_of(std::as_bytes(std::span{reply.payload})));
  const framing::Timing at_once{1us, 200us};
  EXPECT_EQ(told, (decltype(told){at_once, {}, at_once, {}, framing::Timing{200us, 30us}}));
}

TEST(TimeCode, IsWithinOnePercentAndNeverAboveItsTime) {
  for (unsigned code = 1; code <= framing::kMostTimeCode; ++code)
    ASSERT_EQ(framing::code_of(framing::time_of(code)), code);
  std::mt19937_64 random{1};
  for (unsigned trial = 0; trial < 20'000; ++trial) {
    const framing::Microseconds time{1 + (random() >> (27 + trial % 37))};
    const framing::Microseconds coded = framing::time_of(framing::code_of(time));
    ASSERT_TRUE(coded <= time && coded * 100 > time * 99) << time.count();
  }
  EXPECT_EQ(framing::code_of(-1us), 1U);
  EXPECT_EQ(framing::code_of(framing::Microseconds::max()), framing::kMostTimeCode);
}

}  // namespace
}  // namespace margay::testing
