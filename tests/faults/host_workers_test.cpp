#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/errors.hpp"
#include "config/reader.hpp"
#include "control/drain_limit.hpp"
#include "workers/workers.hpp"

namespace margay::host {
namespace {

using std::chrono::hours;
using std::chrono::seconds;

class Watching : public ::testing::Test {
 protected:
  Watching() {
    watch.add("echo", writers[0]);
    watch.add("lenet", writers[1]);
    watch.add("lenet", writers[2]);
  }

  void look(unsigned times, Duration gap = kLookInterval) {
    for (unsigned i = 0; i < times; ++i) {
      for (const Finding& stuck : watch.find_stuck(now += gap)) throw Error{"{}", stuck.text};
    }
  }

  std::array<detail::Mailbox, 3> mail{};
  std::array<MailboxWriter, 3> writers{MailboxWriter{mail[0]}, MailboxWriter{mail[1]},
                                       MailboxWriter{mail[2]}};
  Watch watch{seconds{3}};
  Time now{hours{1}};
};

TEST_F(Watching, AWorkerIsStuckAfterExactlyThatLongInOneBatch) {
  mail[2].pulse = 7;
  EXPECT_NO_THROW(look(30));
  EXPECT_THROW(look(1), Error);
}

TEST_F(Watching, NeitherIdlenessNorEndlessSlowBatchesAreStuck) {
  for (mail[0].pulse = 0xFFFFFFF1; mail[0].pulse != 15; mail[0].pulse += 2) EXPECT_NO_THROW(look(30));
}

TEST_F(Watching, ABadIndexThatAGpuWorkerLeftExplainsTheFault) {
  mail[1].bad_index = {detail::Viewed::kRequest, 4, 9, -1};
  EXPECT_EQ(watch.explain({}).text,
            "service lenet: the kernel used index 9 of a view of the request, whose size is 4");
}

TEST_F(Watching, TimeThatTheHostSpentFrozenDoesNotCount) {
  mail[0].pulse = 1;
  look(2);
  EXPECT_NO_THROW(look(1, hours{1}));
}

TEST_F(Watching, WorkersAreIdleOnlyWhileNoneHasBegunOrIsInsideABatch) {
  look(1);
  mail[1].pulse = 2;
  look(4);
  EXPECT_EQ(watch.idle_for(), 3 * kLookInterval);
  mail[2].pulse = 1;
  look(4);
  EXPECT_EQ(watch.idle_for(), Duration::zero());
}

TEST(Draining, LastsForTheTimeoutThatTheDpuNamedAndTheLongerLostAfter) {
  const DrainLimit limit{{.links = {}, .lost_after_ms = 3000, .timeout_ms = 20'000}, seconds{2}};
  EXPECT_FALSE(limit.passed(seconds{24}, hours{1}));
  EXPECT_TRUE(limit.passed(seconds{25}, seconds{0}));
}

TEST(Draining, LastsWhileWorkersHaveWorkIfTheDpuNamedNoTimeout) {
  const DrainLimit limit{{.links = {}, .lost_after_ms = 1000}, seconds{2}};
  EXPECT_FALSE(limit.passed(hours{1}, seconds{3}));
  EXPECT_FALSE(limit.passed(seconds{3}, hours{1}));
  EXPECT_TRUE(limit.passed(seconds{4}, seconds{4}));
  EXPECT_TRUE(limit.passed(hours{1} + seconds{4}, seconds{0}));
}

TEST(Draining, EndsWhateverTheDpuNamed) {
  constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();
  const DrainLimit limit{{.links = {}, .lost_after_ms = kMost, .timeout_ms = kMost}, seconds{1}};
  EXPECT_FALSE(limit.passed(hours{2}, hours{2}));
  EXPECT_TRUE(limit.passed(hours{3}, seconds{0}));
}

TEST_F(Watching, AFaultOfNoKnownServiceNamesThoseInsideABatch) {
  const Fault fault{{}, "faulted", "a tool"};
  mail[0].pulse = 2;
  mail[1].pulse = mail[2].pulse = 5;
  EXPECT_TRUE(watch.explain(fault).certain);
  EXPECT_EQ(watch.explain(fault).text,
            "a kernel faulted; services that were inside a batch: lenet; "
            "find the fault with a tool and `margay-host try`");
  mail[0].pulse = 3;
  EXPECT_EQ(watch.explain(fault).services, (std::set<std::string>{"echo", "lenet"}));
  EXPECT_FALSE(watch.explain(fault).certain);
  EXPECT_TRUE(
      watch.explain({"echo", "crashed", "gdb"}).text.starts_with("the kernel of service echo crashed; find"));
}

TEST(ShareOut, EveryGroupGetsSomeOfTooFewAndWhatIsLeftOutIsExplained) {
  const std::vector<Offer> offers(3, {"a", {}});
  const control::Ask ask{{{{"a", 4}, {"held", 1}}, {{"absent", 1}}, {{"a", 4}}}};
  const std::vector<control::Shortfall> held_off{{"held", "it fails", 1000}};
  const Share share = share_out(offers, ask, held_off);
  EXPECT_EQ(share.lent, (control::LentCounts{{2, 0}, {0}, {1}}));
  ASSERT_EQ(share.shortfalls.size(), 3U);
  EXPECT_EQ(share.shortfalls.back(), held_off.front());
  EXPECT_EQ(allot(offers, narrowed(ask, share.lent), config::LinkKind::kShm).links.size(), 2U);
  EXPECT_THROW(share_out(offers, {{{{"absent", 1}}}}, {}), Error);
}

TEST(Allot, RefusesWhatTheOffersCannotMeet) {
  const ring::WorkerLayout layout{.shape = {.max_body = 100}};
  const std::vector<Offer> offers{{"a", layout}, {"b", layout}, {"a", layout}};
  const auto workers = [&](std::vector<std::vector<control::Want>> links) {
    return allot(offers, {std::move(links)}, config::LinkKind::kVerbs).workers;
  };
  EXPECT_EQ(workers({{{"a", 1, 100}}, {{"a", 1, 100}}}).at(1).offer, 2U);
  EXPECT_THROW(workers({{{"a", 2, 100}}, {{"a", 1, 100}}}), Error);
  EXPECT_THROW(workers({{{"a", 0xFFFFFFFF, 100}}}), Error);
  EXPECT_THROW(workers({{{"a", 1, 101}}}), Error);
  EXPECT_THROW(workers({{{"c", 1, 100}}}), Error);
  EXPECT_THROW(workers({{{"a", 0, 100}}}), Error);
  EXPECT_THROW(workers({}), Error);
}

config::Config two_echoes() {
  return config::read_text(R"(
version: 1
network: {address: 198.18.0.2/24}
hosts: [{name: h, link: shm, endpoint: h.sock, backend: cpu}]
services:
  - {name: a, udp_port: 1, kernel: echo, framing: raw}
  - {name: b, udp_port: 2, kernel: echo, framing: raw}
)",
                           "/test.yaml");
}

class Lending : public ::testing::Test {
 protected:
  const config::Config config = two_echoes();
  Workers workers{config, 0, open_device(config.hosts.front(), config.idle)};
};

/// The first touch of a page is the slow one, and a DPU would give up waiting for large rings.
TEST_F(Lending, FindsEveryPageOfTheRingsTouchedAlready) {
  const Region& region = workers.first_region();
  std::vector<unsigned char> resident(region.bytes / static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  ASSERT_EQ(mincore(region.for_host, region.bytes, resident.data()), 0);
  EXPECT_EQ(std::ranges::count(resident, 0), 0);
}

TEST_F(Lending, LeavesNoEarlierRequestInTheRingsOfWorkersThatAreNotAskedFor) {
  const std::string_view secret = "an earlier DPU's bytes";
  char* const region = reinterpret_cast<char*>(workers.first_region().for_host);
  const std::string_view lent{region, workers.first_region().bytes};

  for (const char* service : {"a", "b", "a"}) {
    const Loan loan = workers.lend({.links = {{{service, 1, 100}}}});
    EXPECT_EQ(lent.find(secret), lent.npos) << service;
    const ring::WorkerLayout& worker = loan.layout().links.front().workers.front();
    secret.copy(region + worker.requests.offset, secret.size());
    secret.copy(region + worker.replies.offset, secret.size());
  }
}

/// The CPU's device, whose workers start only once the host has asked about them: CUDA promises no more.
class LazyDevice final : public Device {
 public:
  explicit LazyDevice(std::unique_ptr<Device> real) : real_{std::move(real)} {}

  [[nodiscard]] bool on_gpu() const override { return false; }
  [[nodiscard]] std::uint64_t on_chip_limit() const override { return real_->on_chip_limit(); }
  std::byte* allocate(const void* initial, std::size_t bytes) override {
    return real_->allocate(initial, bytes);
  }
  Region make_host_region(std::size_t bytes) override { return real_->make_host_region(bytes); }
  Region make_rdma_region(std::size_t bytes) override { return real_->make_rdma_region(bytes); }
  LoadedKernel& load(ResidentKernel kernel) override {
    return kernels_.emplace_back(*this, real_->load(std::move(kernel)));
  }
  void launch() override { launch_is_due_ = true; }

 private:
  struct Kernel final : LoadedKernel {
    Kernel(LazyDevice& its_device, LoadedKernel& its_real) : device{its_device}, real{its_real} {}

    std::optional<Fault> fault() override {
      if (std::exchange(device.launch_is_due_, false)) device.real_->launch();
      return real.fault();
    }
    bool join(Time deadline) override { return real.join(deadline); }

    LazyDevice& device;
    LoadedKernel& real;
  };

  std::unique_ptr<Device> real_;
  std::deque<Kernel> kernels_;
  bool launch_is_due_ = false;
};

TEST(Starting, KeepsCallingADeviceThatMakesNoProgressByItself) {
  const config::Config config = two_echoes();
  const Workers workers{config, 0,
                        std::make_unique<LazyDevice>(open_device(config.hosts.front(), config.idle))};
  EXPECT_EQ(workers.size(), 2);
}

/// The test plays the worker, which obeys at the given turn of the wait.
TEST(Clearing, IsWaitedForWithinTheCallersPatience) {
  alignas(ring::kCacheLine) std::array<std::byte, counter_bytes(1)> counters{};
  detail::Mailbox mailbox{};
  DpuSlot slot;
  slot.region.for_workers = counters.data();
  slot.workers.push_back({"a", MailboxWriter{mailbox}});
  const auto lend = [&](Duration limit, const std::function<void()>& meanwhile) {
    mailbox.acknowledged = mailbox.order;
    slot.taken = true;
    const Loan loan{slot, {{}, {{0, 0, ring::kCacheLine, false}}}, {limit, meanwhile}};
  };

  unsigned turns = 0;
  lend(hours{1}, [&] { mailbox.acknowledged = ++turns == 3 ? mailbox.order : 0; });
  EXPECT_EQ(turns, 3U);
  EXPECT_THROW(lend(std::chrono::milliseconds{1}, [] {}), Error);
  EXPECT_THROW(lend(hours{1}, [] { throw Error{"the DPU has gone"}; }), Error);
  EXPECT_FALSE(slot.taken);
  EXPECT_EQ(detail::order_of(mailbox.order), detail::Order::kPark);
}

}  // namespace
}  // namespace margay::host
