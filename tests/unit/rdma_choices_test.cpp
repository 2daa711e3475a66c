#include <gmock/gmock.h>

#include <bit>

#include "base/errors.hpp"
#include "config/reader.hpp"
#include "host/link/trial_transfer.hpp"
#include "host/link/verbs_plan.hpp"
#include "link/registration.hpp"
#include "support/rig.hpp"
#include "support/simulated_link.hpp"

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
           {"more READs than rdma_cm can say", {}, {false, 1024, 1024, 256, 256}, {false, 256, 128}},
           {"a depth that mlx5 would round", settings(true, 256, 12), kMlx5, {true, 256, 8}},
           {"such a limit at the host", {}, {true, 1024, 1024, 16, 7}, {true, 256, 4}},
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

/// The sizes of RC queue that rdma-core's mlx5 driver takes, on a card with 32768 blocks of 64 bytes.
int create_on_mlx5(nf::QueueSize size) {
  constexpr std::uint64_t kHeaders = 192;
  const std::uint64_t entry = round_up(kHeaders + round_up(4 + size.inline_bytes, 16), 64);
  return entry <= 512 && std::bit_ceil(size.depth * entry) / 64 <= 32768 ? 0 : EINVAL;
}

TEST(SendQueue, EveryDepthThatTheConfigAllowsEndsInAQueueThatMlx5Takes) {
  for (unsigned depth = nf::kMinSendQueue; depth <= 16384; ++depth) {
    const nf::QueueSize size =
        nf::fit_queue({nf::plan_verbs(settings(true, depth, {}), kMlx5).send_queue, 256}, create_on_mlx5);
    ASSERT_EQ(create_on_mlx5(size), 0) << depth;
    ASSERT_EQ(size.depth, depth <= 8192 ? depth : depth / 2);
    ASSERT_GE(size.inline_bytes, depth <= 4096 ? 256 : 32) << depth;
  }
}

TEST(SendQueue, OnlyARefusalOfItsSizeMakesItShallower) {
  EXPECT_EQ(nf::fit_queue({256, 64}, [](nf::QueueSize) { return ENOMEM; }), (nf::QueueSize{256, 0}));
  EXPECT_EQ(nf::fit_queue({256, 64}, [](nf::QueueSize) { return EINVAL; }), (nf::QueueSize{8, 0}));
}

class TrialTransfer : public ::testing::Test {
 protected:
  /// `meanwhile` runs after each step of the link.
  std::string run(const std::function<void()>& meanwhile, unsigned steps = 1'000'000) {
    const char* failure = nf::try_transfer(link, extent, [&] {
      link.step();
      meanwhile();
      return --steps > 0;
    });
    return failure != nullptr ? failure : "";
  }

  testing::Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  std::mt19937 random{1};  // NOLINT(cert-*): the same run each time
  testing::SimulatedLink link{rig.host().region(), rig.host().layout(), {}, random};
  nf::Extent extent = nf::trial_extent(rig.host().layout());
  std::span<std::byte> far = rig.host().region().subspan(extent.offset, extent.bytes);
};

TEST_F(TrialTransfer, FillsSeveralOfTheLargestPacketsAndLeavesTheRingClear) {
  EXPECT_GT(extent.bytes, 2 * 4096);
  bool was_filled = false;
  EXPECT_EQ(run([&] { was_filled |= far.front() != std::byte{} && far.back() != std::byte{}; }), "");
  EXPECT_TRUE(was_filled);
  EXPECT_THAT(std::vector(far.begin(), far.end()), ::testing::Each(std::byte{}));
}

TEST_F(TrialTransfer, FindsALostByte) {
  EXPECT_EQ(run([&] { far.back() = {}; }), "it came back damaged");
}

TEST_F(TrialTransfer, EndsOnAPathThatIsSilent) {
  EXPECT_EQ(run([] {}, 1), "it did not complete");
}

/// ConnectX firmware may retry for seconds before it reports a dead path.
TEST(DeadPath, IsGivenUpAfterLostAfterThoughTheDeviceReportsNothing) {
  testing::Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  std::mt19937 random{1};  // NOLINT(cert-*): the link never takes a step
  rig.connect(0, std::make_unique<testing::SimulatedLink>(rig.host().region(), rig.host().layout(),
                                                          testing::SimulatedLink::Options{}, random));
  rig.send("body");
  rig.pass();
  const Duration lost_after = nf::Channel::Options{}.lost_after;
  rig.pass(lost_after - testing::kTick);
  EXPECT_EQ(rig.channel().failure(), nullptr);
  for (int pass = 0; pass < 4; ++pass) rig.pass(testing::kTick);
  EXPECT_THAT(rig.channel().failure(), HasSubstr("lost_after"));
  EXPECT_EQ(rig.handoff().state, nf::ChannelHandoff::State::kFailed);
}

config::Flush flush_setting(const std::string& rdma_keys) {
  const std::string text =
      "{version: 1, network: {address: 198.18.0.2/24},"
      " services: [{name: s, udp_port: 1, kernel: echo, framing: raw}],"
      " hosts: [{name: a, link: verbs, backend: cpu, endpoint: '198.19.0.1:7471', key_file: k, rdma: {" +
      rdma_keys + "}}]}";
  return config::read_text(text, "margay.yaml").hosts[0].rdma.flush;
}

/// Whether a request is served intact by a GPU that may see a batch's counter before the batch.
bool survives_unordered_writes(bool flush, unsigned seed) {
  testing::Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  std::mt19937 random{seed};
  auto owned_link = std::make_unique<testing::SimulatedLink>(
      rig.host().region(), rig.host().layout(), testing::SimulatedLink::Options{.orders_writes = false},
      random);
  testing::SimulatedLink& link = *owned_link;
  rig.connect(0, std::move(owned_link), flush);

  const std::string body(300, 'x');
  const std::vector<testing::Answer> wanted{{rig.send(body), framing::Status::kOk, body}};
  for (unsigned step = 0; step < 2000 && !rig.host().mailbox(0).violated(); ++step) {
    rig.pass();
    link.step();
    rig.host().turn(0);
    if (const auto answers = rig.take_answers(); !answers.empty()) return answers == wanted;
  }
  return false;
}

TEST(Flush, ProtectsTheGpuThatAsksForItUnlessTheConfigOverrides) {
  struct Row {
    const char* rdma_keys;
    bool host_asks;
    bool protected_from_reordering;
  };
  for (const Row& row : std::vector<Row>{
           {"", true, true},
           {"", false, false},
           {"flush: auto", true, true},
           {"flush: auto", false, false},
           {"flush: always", true, true},
           {"flush: always", false, true},
           {"flush: never", true, false},
           {"flush: never", false, false},
       }) {
    const bool flush = nf::should_flush(flush_setting(row.rdma_keys), row.host_asks);
    bool always_intact = true;
    for (unsigned seed = 0; seed < 20; ++seed) always_intact &= survives_unordered_writes(flush, seed);
    EXPECT_EQ(always_intact, row.protected_from_reordering)
        << row.rdma_keys << ", host asks: " << row.host_asks;
  }
}

}  // namespace
}  // namespace margay
