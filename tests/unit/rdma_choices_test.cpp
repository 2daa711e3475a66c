#include <gmock/gmock.h>

#include "base/errors.hpp"
#include "host/link/verbs_plan.hpp"
#include "link/registration.hpp"

namespace margay {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Registration, PrefersDmaBufAndNeverFallsBackToHostMemory) {
  using enum host::Registration;
  struct Row {
    host::MemoryFacts facts;
    std::vector<host::Registration> methods;
    const char* remedy;
  };
  for (const Row& row : std::vector<Row>{
           {{false, false, false}, {kHostMemory}, "ulimit -l"},
           {{true, true, true}, {kDmaBuf, kPeerMemory}, "Linux 5.12"},
           {{true, false, true}, {kDmaBuf}, "Linux 5.12"},
           {{true, true, false}, {kPeerMemory}, "open kernel module"},
           {{true, false, false}, {}, "no GPUDirect RDMA"},
       }) {
    EXPECT_EQ(host::registrations_for(row.facts), row.methods) << row.remedy;
    const std::string remedy = host::registration_remedy(row.facts);
    EXPECT_THAT(remedy, HasSubstr(row.remedy));
    EXPECT_EQ(remedy.find("rings_in: pinned") != std::string::npos, row.facts.in_gpu);
  }
}

constexpr nf::VerbsFacts kMlx5{true, 32768, 4194303, 16, 16};
constexpr nf::VerbsFacts kSoftRoce{false, 1048576, 32767, 128, 128};

config::Rdma settings(bool mlx5dv, unsigned send_queue, std::optional<unsigned> read_depth) {
  config::Rdma rdma;
  rdma.mlx5dv = mlx5dv;
  rdma.send_queue = send_queue;
  rdma.read_depth = read_depth;
  return rdma;
}

TEST(VerbsPlan, TakesWhatTheConfigAndBothDevicesAllow) {
  struct Row {
    const char* name;
    config::Rdma wanted;
    nf::VerbsFacts facts;
    nf::VerbsPlan plan;
  };
  for (const Row& row : std::vector<Row>{
           {"mlx5", {}, kMlx5, {true, 256, 16}},
           {"mlx5dv off", settings(false, 256, {}), kMlx5, {false, 256, 16}},
           {"another device", {}, kSoftRoce, {false, 256, 128}},
           {"a shallower host", {}, {false, 1024, 1024, 128, 4}, {false, 256, 4}},
           {"less by choice", settings(true, 5, 1), kMlx5, {true, 5, 1}},
           {"more than the device has",
            settings(true, 16384, 128),
            {true, 8192, 65536, 16, 32},
            {true, 8192, 16}},
           {"a short completion queue", {}, {false, 1024, 100, 16, 16}, {false, 100, 16}},
           {"more READs than rdma_cm can say", {}, {false, 1024, 1024, 256, 256}, {false, 256, 254}},
       }) {
    EXPECT_EQ(nf::plan_verbs(row.wanted, row.facts), row.plan) << row.name;
  }
}

TEST(VerbsPlan, NamesTheDeviceThatCannotCarryALink) {
  EXPECT_THAT([] { nf::plan_verbs({}, {false, 256, 256, 0, 16}); }, ThrowsMessage<Error>(HasSubstr("DPU's")));
  EXPECT_THAT(
      [] {
        nf::plan_verbs({}, {false, 256, 256, 16, 0});
      },
      ThrowsMessage<Error>(HasSubstr("host's")));
  EXPECT_THAT([] { nf::plan_verbs({}, {false, 4, 256, 16, 16}); }, ThrowsMessage<Error>(HasSubstr("hold 4")));
}

TEST(Flush, FollowsTheHostUnlessOverridden) {
  for (const bool needed : {false, true}) {
    EXPECT_EQ(nf::should_flush(config::Flush::kAuto, needed), needed);
    EXPECT_TRUE(nf::should_flush(config::Flush::kAlways, needed));
    EXPECT_FALSE(nf::should_flush(config::Flush::kNever, needed));
  }
}

}  // namespace
}  // namespace margay
