// The DPU's use of express slots, and of the bell. ring_protocol_test.cpp tears them.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <future>
#include <random>

#include "host/link/shm_link.hpp"
#include "support/rig.hpp"
#include "support/timed_link.hpp"

namespace margay::testing {
namespace {

using namespace std::chrono_literals;

Answer echoed(std::uint64_t id, const std::string& body) { return {id, framing::Status::kOk, body}; }

/// One worker over a TimedLink, whose tick is 10 ns.
class TimedRig {
 public:
  static constexpr unsigned kRoundTrip = 400;

  TimedRig(const std::string& keys, bool flush)
      : rig_{{"name: s, kernel: echo" + keys}, {"service: s, host: a"}} {
    auto link = std::make_unique<TimedLink>(rig_.host().region(), rig_.host().layout(), kRoundTrip);
    link_ = link.get();
    rig_.connect(0, std::move(link), flush);
    round_trips(1, 1);  // The first shows it how long one takes.
  }

  /// How many the reply waited for, beyond the ticks that its kernel took.
  double round_trips(unsigned body_bytes, unsigned kernel_ticks) {
    for (unsigned tick = 0; tick < 2 * kRoundTrip; ++tick) step();
    const std::string body(body_bytes, 'x');
    const std::uint64_t id = rig_.send(body);
    for (unsigned tick = 1; tick < 1000 * kRoundTrip; ++tick) {
      step();
      if (tick >= kRoundTrip / 2 + kernel_ticks) rig_.host().turn(0);
      if (const std::vector<Answer> answers = rig_.take_answers(); !answers.empty()) {
        EXPECT_EQ(answers, std::vector{echoed(id, body)});
        return static_cast<double>(tick - kernel_ticks) / kRoundTrip;
      }
    }
    throw std::logic_error{"no reply came"};
  }
  [[nodiscard]] const TimedLink& link() const { return *link_; }

 private:
  void step() {
    rig_.pass(10ns);
    link_->tick();
  }

  Rig rig_;
  TimedLink* link_;
};

TEST(Crossings, OverVerbsASmallRequestWaitsForARoundTripAndAQuarter) {
  for (const bool flush : {false, true}) {
    TimedRig by_slots{"", flush};
    TimedRig by_rings{", express: {workers: 0}", flush};
    for (const unsigned bytes : {64U, 50U}) {
      double most = 0;
      for (unsigned kernel_ticks = 1; kernel_ticks < TimedRig::kRoundTrip; kernel_ticks += 13) {
        const unsigned writes = by_slots.link().writes();
        most = std::max(most, by_slots.round_trips(bytes, kernel_ticks));
        EXPECT_EQ(by_slots.link().writes() - writes, 1U);
      }
      const double of_rings = by_rings.round_trips(bytes, 1);
      fmt::print("round trips for {} bytes, {} flush: at most {:.2f} by the slots, and {:.2f} by the rings\n",
                 bytes, flush ? "with the" : "with no", most, of_rings);
      EXPECT_LE(most, 1.3);
      EXPECT_NEAR(of_rings, flush ? 4 : 3, 0.05);
    }
  }
}

TEST(Crossings, ASlowKernelsSlotIsReadAboutOnceARoundTrip) {
  TimedRig rig{"", false};
  const unsigned reads = rig.link().reads();
  EXPECT_LE(rig.round_trips(64, 100 * TimedRig::kRoundTrip), 2.05);
  EXPECT_LT(rig.link().reads() - reads, 135U);
}

/// Which worker serves the next request, and whether by its slots.
std::pair<std::size_t, bool> way_of(Rig& rig, const std::string& body) {
  const std::uint64_t id = rig.send(body);
  rig.pass();
  std::size_t worker = 0;
  while (worker < rig.host().workers() && rig.host().turn(worker) == detail::Turn::kIdle) ++worker;
  const bool express = worker < rig.host().workers() && rig.host().served_express(worker);
  rig.settle();
  EXPECT_EQ(rig.take_answers(), std::vector{echoed(id, body)});
  return {worker, express};
}

TEST(Express, CarriesEveryBodyUpToItsLimitAndNoLongerOne) {
  for (const unsigned most : {32U, 224U, config::Express::kMostBody}) {
    Rig rig{{fmt::format("name: s, kernel: echo, express: {{max_body: {}}}", most)}, {"service: s, host: a"}};
    rig.connect();
    for (unsigned bytes = 0; bytes <= most + 1; ++bytes)
      ASSERT_EQ(way_of(rig, std::string(bytes, static_cast<char>(bytes))).second, bytes <= most) << bytes;
  }
}

TEST(Express, AKernelThatHasNotAskedForItGetsNoSlots) {
  Rig rig{{"name: s, kernel: " MARGAY_LONG_REPLY}, {"service: s, host: a"}};
  EXPECT_EQ(rig.host().layout().workers.front().access.slot_bytes, 0U);
}

TEST(Express, AnIdleWorkerWithSlotsIsChosenFirstAndThenTheOneLastUsed) {
  for (const unsigned with_slots : {0U, 1U}) {
    Rig rig{{fmt::format("name: s, kernel: echo, batch: 1, express: {{workers: {}}}", with_slots)},
            {"service: s, host: a, count: 3"}};
    rig.connect();
    for (unsigned i = 0; i < 3; ++i) rig.send("each");
    rig.settle(2);
    rig.settle();
    EXPECT_EQ(rig.take_answers().size(), 3U);
    for (unsigned i = 0; i < 4; ++i)
      EXPECT_EQ(way_of(rig, "lone"), (with_slots > 0 ? std::pair{0UL, true} : std::pair{2UL, false}));
  }
}

TEST(Express, BatchesFollowItByTheRingsAndAreAnsweredAfterIt) {
  Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
  rig.connect();
  std::vector<Answer> expected;
  for (unsigned batch = 0; batch < ring::kBatchesPerWorker; ++batch) {
    expected.push_back(echoed(rig.send(std::to_string(batch)), std::to_string(batch)));
    rig.pass();
  }
  for (unsigned batch = 0; batch < ring::kBatchesPerWorker; ++batch) {
    EXPECT_EQ(rig.host().turn(0), detail::Turn::kWorked);
    EXPECT_EQ(rig.host().served_express(0), batch == 0);
  }
  rig.settle();
  EXPECT_EQ(rig.take_answers(), expected);
}

TEST(Express, AReplySlotThatStaysDamagedDropsTheLinkAndASlowKernelDoesNot) {
  Rig rig{{"name: s, kernel: echo, timeout: 60s"}, {"service: s, host: a"}};
  rig.connect();
  const auto wait = [&] {
    for (unsigned pass = 0; pass < 30; ++pass) rig.pass(100ms);
  };
  for (unsigned round = 0; round < 2; ++round) {
    rig.send("slow");
    wait();
    rig.settle();
  }
  ASSERT_EQ(rig.channel().failure(), nullptr);
  const ring::WorkerLayout& worker = rig.host().layout().workers.front();
  rig.host().region()[ring::slots_after(worker.replies) + worker.access.slot_bytes + 20] ^= std::byte{1};
  rig.send("held");
  wait();
  EXPECT_STREQ(rig.channel().failure(), "a worker's reply slot stays damaged");
}

TEST(Bell, EndsTheNapOfAThreadWhoseWorkerHasARequestWhicheverWayItCame) {
  for (const unsigned bytes : {10U, 1000U}) {
    Rig rig{{"name: s, kernel: echo"}, {"service: s, host: a"}};
    // The stepped host's own counters are packed, and leave no place for a bell.
    std::vector<std::uint64_t> region(rig.host().region().size());
    ring::LinkLayout layout = rig.host().layout();
    layout.bell_at = layout.done_at + 2 * sizeof(ring::Counter);
    std::uint64_t& done = region[layout.done_at / sizeof done] = ring::Counter::of(ring::kFirstCount).word;
    std::uint64_t& bell = region[*layout.bell_at / sizeof bell];
    rig.connect(0, std::make_unique<nf::ShmLink>(reinterpret_cast<std::byte*>(region.data()), layout));

    ring::Nap nap;
    nap.end_for(&bell, &done);
    auto napper = std::async(std::launch::async, [&] { nap.take(40s); });
    rig.pass();
    EXPECT_EQ(napper.wait_for(20ms), std::future_status::timeout);
    rig.send(std::string(bytes, 'x'));
    for (unsigned pass = 0; pass < 5; ++pass) rig.pass();
    EXPECT_EQ(napper.wait_for(30s), std::future_status::ready);
    EXPECT_EQ(bell, 1U);  // A thread that is awake costs no system call.
  }
}

}  // namespace
}  // namespace margay::testing
