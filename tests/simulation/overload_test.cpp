#include <gtest/gtest.h>

#include <fmt/core.h>

#include "dice.hpp"
#include "support/rig.hpp"

namespace margay::testing {
namespace {

using namespace std::chrono_literals;

constexpr Duration kStep = 250us;
constexpr std::size_t kWorkers = 2;

/// A service whose workers take simulated time.
struct Case {
  const char* name;
  const char* keys;
  Duration a_batch;
  Duration a_request;
  double capacity;      ///< Requests a second, from all its workers.
  bool uneven = false;  ///< Costs vary from none to double.
};

struct Outcome {
  nf::ServiceLedger heavy;
  nf::ServiceLedger light;
  std::size_t most_packets = 0;
};

/// Offers `rate` requests a second for `length`, beside a second service that gets 100.
Outcome offer(const Case& service, double rate, Duration length) {
  Rig rig{
      {fmt::format("name: heavy, kernel: echo, {}", service.keys), "name: light, kernel: echo, timeout: 5ms"},
      {fmt::format("service: heavy, host: a, count: {}", kWorkers), "service: light, host: a"}};
  rig.connect();
  Dice dice{std::mt19937{1}};
  std::array<std::optional<Time>, kWorkers> finish_at;
  Outcome outcome;
  double due = 0;
  for (const Time end = rig.now() + length; rig.now() < end; rig.pass(kStep)) {
    for (due += rate * seconds(kStep); due >= 1; --due) {
      rig.send("heavy", 0, static_cast<std::uint16_t>(1 + dice.below(500)));
    }
    if (dice.one_in(40) && end - rig.now() > 5ms) rig.send("light", 1);
    rig.host().turn(kWorkers);
    for (std::size_t worker = 0; worker < kWorkers; ++worker) {
      if (finish_at[worker] > rig.now()) continue;
      if (std::exchange(finish_at[worker], std::nullopt)) rig.host().turn(worker);
      if (const auto requests = rig.host().next_batch(worker)) {
        const Duration cost = service.a_batch + *requests * service.a_request;
        finish_at[worker] = rig.now() + (service.uneven ? cost * dice.below(5) / 2 : cost);
      }
    }
    rig.edge().take_replies();
    outcome.most_packets = std::max(outcome.most_packets, rig.edge().packets_held());
  }
  outcome.heavy = rig.ledger().services[0];
  outcome.light = rig.ledger().services[1];
  return outcome;
}

class Overload : public ::testing::TestWithParam<Case> {};

TEST_P(Overload, GoodputHoldsForAMinuteAndAnotherServiceLosesNothing) {
  const Case& service = GetParam();
  for (const double times : {1.2, 10.0}) {
    const Outcome outcome = offer(service, times * service.capacity, 60s);
    EXPECT_GT(static_cast<double>(outcome.heavy.replies), 0.9 * 60 * service.capacity) << times;
    EXPECT_GT(outcome.heavy.dropped[nf::Drop::kBusy], 2 * outcome.heavy.dropped[nf::Drop::kTimedOut])
        << times;
    EXPECT_LE(outcome.most_packets, 1024U + 64U);
    EXPECT_GT(outcome.light.requests, 5000U);
    EXPECT_EQ(outcome.light.replies, outcome.light.requests);
  }
}

INSTANTIATE_TEST_SUITE_P(
    Services, Overload,
    ::testing::Values(Case{"backlog_within_timeout", "batch: 1", 0ms, 4ms, 500},
                      Case{"backlog_beyond_timeout", "batch: 1, timeout: 200ms", 0ms, 4ms, 500},
                      Case{"held_batches_beyond_timeout", "batch: 1, timeout: 100ms", 0ms, 30ms, 2 / 0.03},
                      Case{"one_batch_beyond_timeout", "batch: 64, timeout: 100ms", 0ms, 4ms, 500},
                      Case{"small_backlog", "batch: 16, backlog: 100, timeout: 100ms", 0ms, 4ms, 500},
                      Case{"by_flow", "batch: 8, timeout: 200ms, dispatch: flow", 0ms, 4ms, 500},
                      Case{"parallel_kernel", "batch: 8, timeout: 100ms", 20ms, 0ms, 800},
                      Case{"uneven_costs", "batch: 2, timeout: 100ms", 0ms, 4ms, 500, true}),
    [](const auto& each) { return each.param.name; });

TEST(Onset, CostsLittleEvenIfAFullBatchWouldOutlastTheTimeout) {
  const Case service{"", "batch: 256, timeout: 200ms", 0ms, 2ms, 1000};
  EXPECT_GT(offer(service, 10 * service.capacity, 3s).heavy.replies, 2500U);
}

TEST(Burst, MayUseTheWholeTimeout) {
  Rig rig{{"name: s, kernel: echo, batch: 1, timeout: 100ms"}, {"service: s, host: a"}};
  rig.connect();
  const auto serve_burst = [&](unsigned requests) {
    const std::uint64_t before = rig.ledger().services[0].replies;
    for (unsigned i = 0; i < requests; ++i) rig.send("x");
    for (unsigned i = 0; i < 250; ++i) {
      rig.pass(kTick);
      if (i % 2 == 0) rig.host().turn(0);
      if (i == 50 && requests > 50) rig.send("late");  // So that one waits while others time out.
    }
    return rig.ledger().services[0].replies - before;
  };
  EXPECT_EQ(serve_burst(45), 45U);
  EXPECT_LT(serve_burst(60), 60U);
  EXPECT_EQ(rig.ledger().services[0].dropped[nf::Drop::kBusy], 1U);
  EXPECT_EQ(serve_burst(45), 45U) << "the overload is over";
}

}  // namespace
}  // namespace margay::testing
