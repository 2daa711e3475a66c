#include <gtest/gtest.h>

#include <random>
#include <set>

#include "verbs/events.hpp"

namespace margay::verbs {
namespace {

constexpr std::uint64_t kToken = 0x5EC2E7;

CmEvent event_of(rdma_cm_event_type type, rdma_cm_id* id, int status = 0, control::VerbsPass pass = {}) {
  return {type, status, id, 0, pass};
}

std::vector<rdma_cm_event_type> all_types_but(const std::set<rdma_cm_event_type>& left_out) {
  std::vector<rdma_cm_event_type> types;
  for (int number = 0; number <= RDMA_CM_EVENT_TIMEWAIT_EXIT; ++number) {
    const auto type = static_cast<rdma_cm_event_type>(number);
    if (!left_out.contains(type)) types.push_back(type);
  }
  return types;
}

TEST(CmEvents, ADpuTakesEachStepOnItsOwnEventAndNoOther) {
  rdma_cm_id connecting{};
  rdma_cm_id established{};
  for (const rdma_cm_event_type step :
       {RDMA_CM_EVENT_ADDR_RESOLVED, RDMA_CM_EVENT_ROUTE_RESOLVED, RDMA_CM_EVENT_CONNECT_RESPONSE}) {
    for (const auto type : all_types_but({RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_DEVICE_REMOVAL})) {
      SCOPED_TRACE(rdma_event_str(type));
      EXPECT_EQ(judge_at_dpu(event_of(type, &connecting), &connecting, step),
                type == step ? Verdict::kProceed : Verdict::kIgnore);
      EXPECT_EQ(judge_at_dpu(event_of(type, &connecting, -ETIMEDOUT), &connecting, step), Verdict::kRefuse);
      for (const int status : {0, -ETIMEDOUT}) {
        EXPECT_EQ(judge_at_dpu(event_of(type, &established, status), &connecting, step), Verdict::kIgnore);
        EXPECT_EQ(judge_at_dpu(event_of(type, &established, status)), Verdict::kIgnore);
      }
    }
  }
}

TEST(CmEvents, ADisconnectOrALostDeviceEndsADpusLinksAtAnyStep) {
  rdma_cm_id connecting{};
  rdma_cm_id established{};
  for (const auto type : {RDMA_CM_EVENT_DISCONNECTED, RDMA_CM_EVENT_DEVICE_REMOVAL}) {
    EXPECT_EQ(judge_at_dpu(event_of(type, &established)), Verdict::kEnded);
    EXPECT_EQ(judge_at_dpu(event_of(type, &established), &connecting, RDMA_CM_EVENT_ADDR_RESOLVED),
              Verdict::kEnded);
  }
}

TEST(CmEvents, AHostAdmitsEachLinkOnceWhateverComesBetween) {
  constexpr std::uint64_t kLinks = 3;
  const auto noise = all_types_but({RDMA_CM_EVENT_CONNECT_REQUEST, RDMA_CM_EVENT_DEVICE_REMOVAL});
  rdma_cm_id id{};
  for (unsigned seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 chance{seed};
    Gate gate{kToken, kLinks};
    std::multiset<std::uint64_t> admitted;
    for (unsigned i = 0; i < 300; ++i) {
      const control::VerbsPass pass{kToken + chance() % 2, chance() % (kLinks + 1)};
      const int status = chance() % 2 == 0 ? 0 : -ETIMEDOUT;
      ASSERT_EQ(gate.judge(event_of(noise[chance() % noise.size()], &id, status, pass)), Verdict::kIgnore);
      const Verdict verdict = gate.judge(event_of(RDMA_CM_EVENT_CONNECT_REQUEST, &id, 0, pass));
      if (verdict == Verdict::kRefuse) continue;
      ASSERT_EQ(verdict, Verdict::kProceed);
      ASSERT_EQ(pass.token, kToken);
      admitted.insert(pass.link);
      ASSERT_EQ(gate.all_admitted(), admitted.size() == kLinks);
    }
    EXPECT_EQ(admitted, (std::multiset<std::uint64_t>{0, 1, 2}));
    EXPECT_EQ(gate.judge(event_of(RDMA_CM_EVENT_DEVICE_REMOVAL, &id)), Verdict::kEnded);
  }
}

}  // namespace
}  // namespace margay::verbs
