#include "edge/dpdk/numa.hpp"

#include <gtest/gtest.h>

#include <fstream>
#include <future>
#include <string>

namespace margay::nf {
namespace {

/// As the kernel words it, such as "default" or "prefer:0". Empty without NUMA.
std::string memory_policy() {
  std::string address;
  std::string policy;
  std::ifstream{"/proc/thread-self/numa_maps"} >> address >> policy;
  return policy;
}

/// A policy belongs to a thread, so this one's ends with it.
auto on_a_new_thread(auto work) { return std::async(std::launch::async, work).get(); }

TEST(Numa, ThreadsStartedLaterPreferTheNode) {
  if (memory_policy() != "default") GTEST_SKIP() << "the kernel has no NUMA, or a policy is set already";
  const std::string inherited =
      on_a_new_thread([] { return prefer_memory_of(0) ? on_a_new_thread(memory_policy) : "refused"; });
  if (inherited == "refused") GTEST_SKIP() << "this process may not set a memory policy";
  EXPECT_EQ(inherited, "prefer:0");
}

TEST(Numa, AnEarlierPolicyStays) {
  EXPECT_FALSE(on_a_new_thread([] { return prefer_memory_of(0) && prefer_memory_of(0); }));
}

TEST(Numa, ANodeThatIsNotThereChangesNothing) {
  const std::string before = memory_policy();
  EXPECT_FALSE(prefer_memory_of(1000));
  EXPECT_EQ(memory_policy(), before);
}

}  // namespace
}  // namespace margay::nf
