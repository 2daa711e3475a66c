#include "device/cpu/thread_plan.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace margay::host {
namespace {

TEST(ThreadPlan, EveryWorkerHasOneHomeAndEveryServiceAThreadToItself) {
  std::mt19937 random{1};
  for (unsigned trial = 0; trial < 500; ++trial) {
    std::vector<std::size_t> counts(1 + random() % 6);
    std::vector<std::size_t> service_of;
    for (std::size_t service = 0; service < counts.size(); ++service) {
      service_of.insert(service_of.end(), counts[service] = 1 + random() % 9, service);
    }
    const std::size_t threads = 1 + random() % 10;
    const std::vector<ThreadPlan> plans = plan_threads(counts, threads);
    ASSERT_EQ(plans.size(), std::min(threads, service_of.size()));

    std::vector<unsigned> homes(service_of.size());
    std::vector<bool> shielded(counts.size());
    for (const ThreadPlan& plan : plans) {
      ASSERT_FALSE(plan.own.empty());
      ASSERT_TRUE(std::ranges::includes(plan.reach, plan.own));
      for (const std::size_t worker : plan.own) ++homes[worker];
      const std::size_t service = service_of[plan.reach.front()];
      if (service == service_of[plan.reach.back()] && plan.reach.size() == counts[service])
        shielded[service] = true;
    }
    ASSERT_EQ(homes, std::vector(homes.size(), 1U));
    ASSERT_TRUE(threads < counts.size() || shielded == std::vector(counts.size(), true));
  }
}

TEST(ThreadPlan, ByDefaultEachFurtherServiceAddsAThreadUnlessThreadsPoll) {
  EXPECT_EQ(default_threads(1, 1, Idle::kAdaptive), 2U);
  EXPECT_EQ(default_threads(4, 3, Idle::kAdaptive), 6U);
  EXPECT_EQ(default_threads(4, 100, Idle::kAdaptive), 11U);
  EXPECT_EQ(default_threads(4, 3, Idle::kPoll), 4U);
}

}  // namespace
}  // namespace margay::host
