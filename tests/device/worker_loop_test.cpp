#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <random>

#include "fiber_host.hpp"

namespace margay::testing {
namespace {

using detail::Order;
using Requests = std::vector<DeviceRequest>;

/// test_planted.py runs these tests on an `echo` with a fault in it.
std::string echo_path() {
  const char* other = std::getenv("MARGAY_ECHO");
  return other != nullptr ? other : MARGAY_ECHO;
}

std::vector<DeviceAnswer> echoes(const Requests& requests) {
  std::vector<DeviceAnswer> answers;
  for (const DeviceRequest& request : requests) answers.push_back({ring::Outcome::kReply, request.body});
  return answers;
}

/// The worker loop of the GPU, under `echo`. The parameter seeds the requests and the order of threads.
class GpuWorker : public ::testing::TestWithParam<unsigned> {
 protected:
  FiberHost::Worker& start(unsigned max_batch, unsigned max_body, unsigned workers = 1,
                           unsigned express_body = 224) {
    max_body_ = max_body;
    FiberHost::Options options{echo_path(), GetParam(), workers, max_batch, max_body};
    options.express_body = express_body;
    host_.emplace(options);
    for (unsigned i = 0; i < workers; ++i) host_->lend(host_->worker(i), below(2) == 0);
    return host_->worker();
  }

  void TearDown() override {
    if (host_ && !HasFailure()) host_->stop();
  }

  unsigned below(std::size_t bound) { return static_cast<unsigned>(random_() % bound); }

  DeviceRequest request_of(unsigned bytes) {
    DeviceRequest request{std::string(bytes, '\0'), 1 + below(9)};
    for (char& byte : request.body) byte = static_cast<char>(1 + below(255));
    return request;
  }

  Requests batch_of(unsigned count) {
    Requests requests(count);
    for (DeviceRequest& request : requests) request = request_of(below(max_body_ + 1));
    return requests;
  }

  void expect_echoed(FiberHost::Worker& worker, const Requests& requests) {
    ASSERT_NE(worker.rings.stage(requests), nullptr);
    worker.rings.publish();
    EXPECT_TRUE(host_->collect(worker) == echoes(requests)) << "a batch of " << requests.size();
  }

  void run_steps(unsigned steps) {
    host_->run_until([&] { return steps-- == 0; });
  }

  std::optional<FiberHost> host_;

 private:
  std::mt19937 random_{GetParam()};
  unsigned max_body_ = 0;
};

INSTANTIATE_TEST_SUITE_P(Seeds, GpuWorker, ::testing::Range(0U, 3U));

TEST_P(GpuWorker, ServesBatchesOfEverySizeThatItReadsDifferently) {
  FiberHost::Worker& worker = start(ring::kMaxBatch, 50);
  // It has 8 warps, reads 31 descriptors with the header, and holds a batch of up to 4 KiB whole.
  for (const unsigned count : {1U, 0U, 2U, 7U, 8U, 9U, 30U, 31U, 32U, 33U, 255U, 256U, 1U})
    expect_echoed(worker, batch_of(count));
}

TEST_P(GpuWorker, CopiesBodiesOfOddLengthsUpToAWholeDatagram) {
  FiberHost::Worker& worker = start(3, ring::kMaxBody);
  // A warp moves 512 bytes with each of three loads.
  for (const unsigned bytes : {1U, 16U, 32U, 512U, 528U, 1024U, 1536U, 1552U})
    expect_echoed(worker, {request_of(bytes - 1), request_of(bytes), request_of(bytes + 1)});
  // A batch has room for one of the largest.
  for (const unsigned bytes : {ring::kMaxBody - 2, ring::kMaxBody - 1, ring::kMaxBody})
    expect_echoed(worker, {request_of(1471), request_of(bytes), request_of(1)});
}

TEST_P(GpuWorker, ServesWideBatchesAmongOthersAndChecksTheirLengths) {
  FiberHost::Worker& worker = start(3, 140'000);
  for (const unsigned bytes : {ring::kMaxBody + 1, 65536U, 131'073U}) {
    expect_echoed(worker, {request_of(bytes)});
    expect_echoed(worker, {request_of(5), request_of(20)});
  }
  for (const auto upper_half : {&ring::Descriptor::body_at, &ring::Descriptor::room_at}) {
    auto* table = reinterpret_cast<ring::Descriptor*>(worker.rings.stage({request_of(131'071)}));
    table[1].*upper_half = 0xFFFF;  // With its position, the length wraps to a small one.
    worker.rings.publish();
    host_->run_until([&] { return worker.orders.violated() || worker.rings.has_answers(); });
    host_->settle();
    ASSERT_FALSE(worker.rings.has_answers());
    host_->lend(worker);
  }
}

TEST_P(GpuWorker, ServesFromRingsTooSmallForItsFirstReadOfTheTable) {
  FiberHost::Worker& worker = start(1, 5);
  while (worker.rings.wraps() < 2 && !HasFailure()) expect_echoed(worker, batch_of(1));
}

TEST_P(GpuWorker, SeveralKeepUpWithFullRingsAcrossTheWrapsOfRingsAndCounters) {
  constexpr unsigned kWorkers = 2;
  constexpr unsigned kMaxBatch = 6;
  start(kMaxBatch, 90, kWorkers);
  std::array<std::deque<Requests>, kWorkers> sent;
  for (unsigned collected = 0; collected < 35 * kWorkers;) {
    const unsigned chosen = below(kWorkers);
    FiberHost::Worker& worker = host_->worker(chosen);
    for (unsigned more = below(4); more > 0; --more) {
      const Requests requests = batch_of(below(kMaxBatch + 1));
      if (worker.rings.stage(requests) != nullptr) sent.at(chosen).push_back(requests);
    }
    worker.rings.publish();
    if (worker.rings.in_flight() == 0) continue;
    ASSERT_TRUE(host_->collect(worker) == echoes(sent.at(chosen).front()));
    sent.at(chosen).pop_front();
    ++collected;
  }
  for (unsigned i = 0; i < kWorkers; ++i) {
    EXPECT_GT(host_->worker(i).rings.wraps(), 0U);
    EXPECT_LT(ring::Counter{host_->worker(i).rings.done()}.count(), ring::kFirstCount);
  }
}

TEST_P(GpuWorker, WaitsOutATornCounter) {
  FiberHost::Worker& worker = start(4, 20);
  const Requests requests = batch_of(3);
  worker.rings.stage(requests);
  ++worker.rings.published();
  host_->settle();
  EXPECT_FALSE(worker.rings.has_answers());
  worker.rings.publish();
  EXPECT_EQ(host_->collect(worker), echoes(requests));
}

TEST_P(GpuWorker, TakesAnExpressRequestOnlyOnceEveryByteOfItHasLanded) {
  for (const unsigned most : {224U, config::Express::kMostBody}) {
    FiberHost::Worker& worker = start(4, most, 1, most);
    for (const unsigned bytes : {most, 0U, 64U, 50U, most - 1, most / 2, 1U, most, 17U}) {
      const std::string body = request_of(bytes).body;
      // What is held back is a whole cell, which is then the last message's, or one byte.
      const std::size_t size = worker.slots.stage(body, worker.rings.next_sequence());
      const std::size_t held = below(2) == 0 ? 1 : sizeof(ring::Cell);
      const std::size_t at = below(size / held) * held;
      worker.slots.land(0, at);
      worker.slots.land(at + held, size - at - held);
      const std::string before{reinterpret_cast<const char*>(worker.slots.slots()), size};
      const std::uint32_t pulse = worker.orders.pulse();
      run_steps(2000);
      const bool began = worker.orders.pulse() != pulse;
      worker.slots.land(at, held);
      ASSERT_FALSE(began && std::memcmp(before.data(), worker.slots.slots(), size) != 0)
          << bytes << ' ' << at;
      ASSERT_EQ(host_->collect_express(worker), (DeviceAnswer{ring::Outcome::kReply, body}));
      host_->run_until([&] { return worker.orders.pulse() % 2 == 0; });
    }
    host_->stop();
  }
  host_.reset();
}

TEST_P(GpuWorker, ServesAnExpressRequestBeforeTheBatchThatFollowsItWheneverBothCome) {
  FiberHost::Worker& worker = start(4, 20);
  for (unsigned round = 0; round < 25; ++round) {
    run_steps(below(1500));
    const std::string body = request_of(below(21)).body;
    const Requests behind = batch_of(1 + below(4));
    worker.slots.send(body, worker.rings.next_sequence());
    worker.rings.stage(behind);
    worker.rings.publish();
    ASSERT_EQ(host_->collect_express(worker), (DeviceAnswer{ring::Outcome::kReply, body}));
    ASSERT_FALSE(worker.rings.has_answers());
    ASSERT_TRUE(host_->collect(worker) == echoes(behind));
  }
}

TEST_P(GpuWorker, ParksOnAnExpressRequestThatBreaksTheProtocolAndClearsItsSlots) {
  const std::vector<SlotClient::Damage> damages{
      [](auto& header, auto&) { ++header.sequence; },
      [](auto& header, auto&) { header.count = 2; },
      [](auto& header, auto&) { header.request_bytes += 16; },
      [](auto& header, auto&) { header.reply_bytes = 272; },
      [](auto&, auto& call) { ++call.body_bytes; },
      [](auto&, auto& call) { call.room_at = 0xFFFF; },
  };
  FiberHost::Worker& worker = start(4, 300);
  for (const SlotClient::Damage& damage : damages) {
    worker.slots.send(request_of(224).body, worker.rings.next_sequence());
    host_->collect_express(worker);
    worker.slots.send(request_of(224).body, worker.rings.next_sequence(), damage);
    EXPECT_THROW(host_->collect_express(worker), Error);
    ASSERT_TRUE(worker.orders.violated());
    host_->lend(worker);
    EXPECT_EQ(std::count(worker.slots.slots(), worker.slots.slots() + 1024, std::byte{}), 1024);
  }
}

TEST_P(GpuWorker, MarksBatchesThatFollowEachOtherAsOne) {
  FiberHost::Worker& worker = start(4, 20);
  for (unsigned batch = 0; batch < ring::kBatchesPerWorker; ++batch) worker.rings.stage(batch_of(1));
  worker.rings.publish();
  while (worker.rings.in_flight() > 0) host_->collect(worker);
  host_->settle();
  // Its clock may pass a millisecond once.
  EXPECT_TRUE(worker.orders.pulse() == 2 || worker.orders.pulse() == 4) << worker.orders.pulse();
}

TEST_P(GpuWorker, ServesNothingWhileParkedAndHasClearedItsRingsWhenItIsLentAgain) {
  FiberHost::Worker& worker = start(40, 200);
  for (unsigned round = 0; round < 3; ++round) {
    while (worker.rings.wraps() == 0 && !HasFailure()) expect_echoed(worker, Requests(40, request_of(200)));
    host_->order(worker, Order::kPark);
    worker.rings.stage(batch_of(2));
    worker.rings.publish();
    host_->settle();
    EXPECT_FALSE(worker.rings.has_answers());

    host_->lend(worker);
    for (const ring::Ring& ring : {worker.rings.layout().requests, worker.rings.layout().replies}) {
      const std::byte* first = host_->region() + ring.offset;
      EXPECT_EQ(std::count(first, first + ring.bytes, std::byte{}), ring.bytes);
    }
  }
}

TEST_P(GpuWorker, HasAnOddPulseOnlyInsideABatch) {
  FiberHost::Worker& worker = start(4, 20);
  for (unsigned pulse = 0; pulse < 6; pulse += 2) {
    EXPECT_EQ(worker.orders.pulse(), pulse);
    worker.rings.stage(batch_of(3));
    worker.rings.publish();
    host_->run_until([&] { return worker.orders.pulse() == pulse + 1; });
    EXPECT_FALSE(worker.rings.has_answers());
    host_->collect(worker);
    host_->settle();
  }
}

TEST_P(GpuWorker, ExitsBetweenBatchesWhileOthersServeOn) {
  FiberHost::Worker& leaving = start(4, 20, 2);
  const Requests requests = batch_of(4);
  leaving.rings.stage(requests);
  leaving.rings.publish();
  host_->run_until([&] { return leaving.orders.pulse() == 1; });
  host_->order(leaving, Order::kExit);
  EXPECT_EQ(host_->collect(leaving), echoes(requests));
  expect_echoed(host_->worker(1), requests);
}

TEST_P(GpuWorker, ParksOnABatchThatBreaksTheProtocolAndServesTheNextConnection) {
  constexpr unsigned kCount = 40;
  using Header = ring::BatchHeader;
  using Damage = void (*)(Header&, ring::Descriptor*, RingClient&);
  const std::vector<Damage> damages{
      [](Header& header, auto*, auto&) { --header.sequence; },
      [](Header& header, auto*, auto&) { header.count = kCount + 1; },
      [](Header& header, auto*, auto&) { header.count = ~0U; },
      [](Header& header, auto*, auto&) { header.request_bytes += 8; },
      [](Header& header, auto*, auto&) { header.request_bytes = 16; },
      [](Header& header, auto*, auto&) { header.reply_bytes = 16; },
      [](Header& header, auto*, auto& rings) {
        header.request_bytes = rings.layout().requests.batch_cap + 16;
      },
      [](Header& header, auto*, auto& rings) { header.reply_bytes = rings.layout().replies.batch_cap + 16; },
      [](Header&, auto* calls, auto&) { calls[0].body_at = 0xFFFF; },
      [](Header&, auto* calls, auto&) { calls[17].room_at = 0xFFFF; },
      [](Header&, auto* calls, auto&) { calls[kCount - 1].body_bytes = 0xFFFF; },
      [](Header&, auto* calls, auto&) { calls[kCount - 1].room_bytes = 0xFFFF; },
      [](Header& header, auto*, auto& rings) {
        rings.published() = ring::Counter::of(header.sequence + ring::kBatchesPerWorker).word;
      },
  };
  FiberHost::Worker& worker = start(kCount, 40);
  for (std::size_t i = 0; i < damages.size(); ++i) {
    SCOPED_TRACE(i);
    std::byte* batch = worker.rings.stage(batch_of(kCount));
    worker.rings.publish();
    damages[i](*reinterpret_cast<Header*>(batch), reinterpret_cast<ring::Descriptor*>(batch) + 1,
               worker.rings);
    host_->run_until([&] { return worker.orders.violated() || worker.rings.has_answers(); });
    host_->settle();
    ASSERT_FALSE(worker.rings.has_answers());
    EXPECT_EQ(worker.orders.pulse() % 2, 0U);

    host_->lend(worker);
    EXPECT_FALSE(worker.orders.violated());
    expect_echoed(worker, batch_of(2));
  }
}

}  // namespace
}  // namespace margay::testing
