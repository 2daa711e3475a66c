#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "base/errors.hpp"
#include "closed_loop.hpp"
#include "gpu/cpu_device.hpp"
#include "gpu/peers.hpp"

namespace margay::bench {
namespace {

using namespace std::chrono_literals;

constexpr Timing kBrief{5ms, 60s};
constexpr std::size_t kBytes = 8192;

enum class Fault : std::uint8_t { kNone, kFirstByte, kMiddleByte, kLastByte, kOldReply, kStall };

/// Goes wrong from its third round, which every run reaches.
class FaultyDevice : public CpuDevice {
 public:
  explicit FaultyDevice(Fault fault) : fault_{fault} {
    answer_ = [fault](std::uint64_t flag) -> std::uint64_t {
      if (flag < 3 || fault == Fault::kNone) return flag;
      return fault == Fault::kStall ? 2 : flag + 1;
    };
  }

  void copy_out(std::byte* pinned, const std::byte* local, std::size_t bytes, Stream stream) override {
    reply_ = pinned;
    reply_stream_ = stream;
    CpuDevice::copy_out(pinned, local, bytes, stream);
  }

  void synchronize(Stream stream) override {
    const Fault fault = stream == reply_stream_ && ++rounds_ >= 3 ? fault_ : Fault::kNone;
    if (fault == Fault::kStall) std::this_thread::sleep_for(1h);
    if (fault != Fault::kOldReply) CpuDevice::synchronize(stream);
    if (fault == Fault::kFirstByte) reply_[0] ^= std::byte{1};
    if (fault == Fault::kMiddleByte) reply_[kBytes * 3 / 4] ^= std::byte{1};
    if (fault == Fault::kLastByte) reply_[kBytes - 1] ^= std::byte{1};
  }

 private:
  Fault fault_;
  std::byte* reply_ = nullptr;
  Stream reply_stream_ = Stream::kFirst;
  unsigned rounds_ = 0;
};

class Peers : public testing::TestWithParam<Peer> {
 protected:
  static Figures run(Fault fault, const Timing& timing = kBrief) {
    return measure({GetParam(), kBytes, config::Backend::kCpu, Idle::kAdaptive}, timing,
                   std::make_unique<FaultyDevice>(fault));
  }
};

TEST_P(Peers, ASoundDeviceGivesFigures) {
  const Figures figures = run(Fault::kNone);
  EXPECT_GT(figures.median_us, 0);
  EXPECT_GE(figures.p99_us, figures.median_us);
  // Round trips follow each other, and half of them take the median or longer.
  EXPECT_GT(figures.requests_per_second, 0);
  EXPECT_LE(figures.requests_per_second * figures.median_us, 2.01e6);
}

TEST_P(Peers, AWrongReplyFailsTheRun) {
  for (const Fault fault : {Fault::kFirstByte, Fault::kMiddleByte, Fault::kLastByte, Fault::kOldReply}) {
    try {
      run(fault);
      ADD_FAILURE() << "fault " << static_cast<int>(fault) << " gave a figure";
    } catch (const Error& error) {
      EXPECT_STREQ(error.what(), "a reply was wrong");
    }
  }
}

TEST_P(Peers, AStallEndsTheProcess) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(run(Fault::kStall, {5ms, 100ms}), testing::ExitedWithCode(1), "the run stalled");
}

INSTANTIATE_TEST_SUITE_P(All, Peers, testing::Values(Peer::kFlag, Peer::kLaunch, Peer::kGraph, Peer::kCopy));

TEST(Meter, AgreesWithSortingFromNanosecondsToMinutes) {
  for (unsigned seed = 0; seed < 11; ++seed) {
    std::mt19937_64 random{seed};
    std::vector<Duration> times(1 + random() % 2000);
    std::array<Meter, 2> meters;
    for (Duration& time : times) {
      time = Duration{1 + random() % (std::uint64_t{100} << (3 * seed))};
      meters[random() % 2].count(time);
    }
    meters[0].add(meters[1]);
    std::ranges::sort(times);
    const Figures figures = meters[0].figures(2s);
    EXPECT_EQ(figures.requests_per_second, static_cast<double>(times.size()) / 2);
    EXPECT_NEAR(figures.median_us / 1e6 / seconds(times[times.size() / 2]), 1.001, 0.00101) << seed;
    EXPECT_NEAR(figures.p99_us / 1e6 / seconds(times[times.size() * 99 / 100]), 1.001, 0.00101) << seed;
  }
}

TEST(Ledger, MustShowJustWhatTheClientsSaw) {
  nf::ServiceLedger ledger;
  ledger.requests = ledger.replies = 7;
  EXPECT_NO_THROW(check_ledger(ledger, 7));
  for (std::uint64_t* counter : {&ledger.requests, &ledger.replies, &ledger.one_way, &ledger.in_flight,
                                 &ledger.dropped[nf::Drop::kTxFull]}) {
    ++*counter;
    EXPECT_THROW(check_ledger(ledger, 7), Error);
    --*counter;
  }
}

}  // namespace
}  // namespace margay::bench
