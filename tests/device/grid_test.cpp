#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cmath>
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

TEST(Fibers, HalvesRoundToNearestAndTiesToEven) {
  EXPECT_EQ(to_half(-2), 0xC000);
  EXPECT_EQ(to_half(1 + 0x1p-11F), 0x3C00);
  EXPECT_EQ(to_half(1 + 0x3p-11F), 0x3C02);
  EXPECT_EQ(to_half(0x1p-24F), 1);
  EXPECT_EQ(to_half(0x1p-25F), 0);
  EXPECT_EQ(from_half(to_half(65519)), 65504);
  EXPECT_EQ(from_half(to_half(65520)), INFINITY);
  for (std::uint16_t bits = 0; bits <= 0x7C00; ++bits) ASSERT_EQ(to_half(from_half(bits)), bits);
}

TEST(Fibers, ATensorCoreMultipliesHalvesSixteenOrEightAtATime) {
  const auto left = [](unsigned row, unsigned k) { return static_cast<float>(16 * row + k); };
  const auto right = [](unsigned k, unsigned column) { return static_cast<float>(k * k + 3 * column); };
  const auto pair = [](float low, float high) { return to_half(low) | unsigned{to_half(high)} << 16U; };
  run_grid([&] {
    const unsigned group = thread() % kWarpThreads / 4;
    const unsigned k = thread() % 4 * 2;
    const std::array a{
        pair(left(group, k), left(group, k + 1)), pair(left(group + 8, k), left(group + 8, k + 1)),
        pair(left(group, k + 8), left(group, k + 9)), pair(left(group + 8, k + 8), left(group + 8, k + 9))};
    const std::array b{pair(right(k, group), right(k + 1, group)),
                       pair(right(k + 8, group), right(k + 9, group))};
    std::array<float, 4> expected{1, 2, 3, 4};
    std::array whole = expected;
    std::array in_two = expected;
    for (unsigned i = 0; i < 4 * 16; ++i)
      expected.at(i % 4) += left(group + i % 4 / 2 * 8, i / 4) * right(i / 4, k + i % 2);
    mma_m16n8k16_f16(whole.data(), a.data(), b.data());
    mma_m16n8k8_f16(in_two.data(), a.data(), b.data());
    mma_m16n8k8_f16(in_two.data(), &a[2], &b[1]);
    EXPECT_EQ(whole, expected);
    EXPECT_EQ(in_two, expected);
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
