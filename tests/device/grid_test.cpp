#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <set>

#include "fibers/grid.hpp"

namespace fibers {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

thread_local std::array<std::byte, kSharedBytes> shared;
constexpr std::size_t kLaunchedBytes = 64;

unsigned thread() { return place().thread.x; }

void run_grid(const std::function<void()>& kernel, unsigned seed = 0, unsigned blocks = 1) {
  Grid grid{seed};
  grid.launch({blocks, 2 * kWarpThreads, shared.data(), kLaunchedBytes, kernel});
  while (grid.step()) {
  }
}

void expect_fault(const char* phrase, const std::function<void()>& kernel) {
  for (unsigned seed = 0; seed < 5; ++seed)
    EXPECT_THAT([&] { run_grid(kernel, seed); }, ThrowsMessage<DeviceFault>(HasSubstr(phrase)));
}

TEST(Fibers, ASeedRepeatsItsOrderOfThreadsAndAnotherSeedChangesIt) {
  const auto order_of = [](unsigned seed) {
    std::vector<unsigned> order;
    run_grid([&] { order.push_back(thread()); }, seed);
    return order;
  };
  EXPECT_EQ(order_of(1), order_of(1));
  EXPECT_NE(order_of(1), order_of(2));
}

TEST(Fibers, ABlocksBarrierHoldsAllItsThreadsAndAWarpsOnlyItsOwn) {
  std::set<unsigned> at_warps_barrier;
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::array<unsigned, 2> arrived{};
    run_grid(
        [&] {
          ++arrived.at(thread() / kWarpThreads);
          sync_warp(~0U);
          EXPECT_EQ(arrived.at(thread() / kWarpThreads), kWarpThreads);
          at_warps_barrier.insert(arrived[0] + arrived[1]);
          sync_block();
          EXPECT_EQ(arrived[0] + arrived[1], 2 * kWarpThreads);
        },
        seed);
  }
  EXPECT_LT(*at_warps_barrier.begin(), 2 * kWarpThreads);
}

TEST(Fibers, ShufflesInARowDoNotMix) {
  run_grid([] {
    for (unsigned round = 1; round < 6; ++round)
      EXPECT_EQ(shuffle(~0U, 100 * round + thread(), thread() ^ round), 100 * round + (thread() ^ round));
  });
}

TEST(Fibers, ABallotHoldsTheVotesOfItsOwnWarpAndRound) {
  run_grid([] {
    const bool first_warp = thread() < kWarpThreads;
    EXPECT_EQ(ballot(~0U, thread() == 3 || thread() == 63), first_warp ? 1U << 3U : 1U << 31U);
    EXPECT_EQ(ballot(~0U, first_warp), first_warp ? ~0U : 0U);
    EXPECT_EQ(shuffle(~0U, thread(), 5), first_warp ? 5U : 37U);
    EXPECT_EQ(ballot(~0U, thread() % 2 == 0), 0x55555555U);
  });
}

TEST(Fibers, EachBlockHasSharedMemoryOfItsOwnWhichDoesNotStartAsZero) {
  run_grid(
      [] {
        const auto own = static_cast<std::byte>(place().block.x);
        EXPECT_NE(shared.at(thread()), std::byte{});
        shared.at(thread()) = own;
        for (unsigned round = 0; round < 50; ++round) sync_block();
        EXPECT_EQ(shared.at(thread() ^ 33U), own);
      },
      0, 3);
}

TEST(Fibers, FindABarrierThatOneThreadNeverReaches) {
  expect_fault("thread 40 has returned", [] {
    if (thread() != 40) sync_block();
  });
  expect_fault("not every thread reaches a barrier", [] {
    if (thread() != 40) sync_warp(~0U);
    sync_block();
  });
}

TEST(Fibers, FindThreadsThatReachOneBarrierByDifferentCalls) {
  const auto kernel = [] {
    const auto sync = [] { sync_block(); };
    if (thread() == 40) sync();
    if (thread() != 40) sync();
  };
  expect_fault("different barriers", kernel);
  expect_fault("thread 40 waits at: addr2line", kernel);
}

TEST(Fibers, FindAWritePastTheSharedMemoryOfTheLaunch) {
  expect_fault("past its dynamic shared memory", [] { shared[kLaunchedBytes] = {}; });
}

}  // namespace
}  // namespace fibers
