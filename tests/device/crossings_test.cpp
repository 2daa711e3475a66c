// Counts the reads across PCIe that a request waits for, one after another, and its fences. They are taken
// from the shipped worker loop and `echo`, as fibers/crossings.hpp describes.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include "fiber_host.hpp"

namespace margay::testing {
namespace {

using ReadsAndFences = std::pair<unsigned, unsigned>;

class Crossings : public ::testing::Test {
 protected:
  Crossings()
      : host_{{.plug_in = MARGAY_COUNTED_ECHO, .max_batch = 32, .max_body = 65000, .express_body = 992}} {
    host_.lend(host_.worker());
    host_.grid().count_crossings(bus_);
  }

  ReadsAndFences by_slots(unsigned bytes) {
    FiberHost::Worker& worker = start();
    const std::string body(bytes, 'x');
    worker.slots.send(body, worker.rings.next_sequence());
    EXPECT_EQ(host_.collect_express(worker).body, body);
    return counted(fmt::format("1 x {} bytes by the slots", bytes));
  }

  ReadsAndFences by_rings(unsigned count, unsigned bytes) {
    FiberHost::Worker& worker = start();
    const std::string body(bytes, 'x');
    worker.rings.stage(std::vector<DeviceRequest>(count, {body}));
    worker.rings.publish();
    EXPECT_EQ(host_.collect(worker).back().body, body);
    return counted(fmt::format("{} x {} bytes by the rings", count, bytes));
  }

  FiberHost::Worker& worker() { return host_.worker(); }
  void lend_again() { host_.lend(worker()); }

 private:
  /// Between two polls. A request that comes during one also waits for the rest of that, as it would for any
  /// peer.
  FiberHost::Worker& start() {
    host_.settle();
    host_.run_until([&] { return !host_.grid().is_reading(); });
    host_.grid().count_crossings(bus_);
    return host_.worker();
  }
  [[nodiscard]] ReadsAndFences counted(const std::string& what) const {
    const fibers::Crossings& waits = bus_.before_last_store;
    fmt::print("{}: {} dependent reads, {} fences\n", what, waits.reads, waits.fences);
    return {waits.reads, waits.fences};
  }

  FiberHost host_;
  fibers::Bus bus_ = host_.bus();
};

TEST_F(Crossings, AnExpressRequestTakesOneReadAndNoFence) {
  for (const unsigned bytes : {64U, 50U, 784U}) EXPECT_EQ(by_slots(bytes), ReadsAndFences(1, 0));
}

TEST_F(Crossings, AKernelWithSharedStateKeepsItsFences) {
  worker().mailbox.shares_state = 1;
  lend_again();
  EXPECT_EQ(by_slots(64), ReadsAndFences(1, 2));
}

TEST_F(Crossings, ABatchInTheRingTakesTwoOrThreeReadsAndOneFence) {
  for (const unsigned bytes : {64U, 50U}) {
    EXPECT_EQ(by_rings(1, bytes), ReadsAndFences(2, 1));
    EXPECT_EQ(by_rings(8, bytes), ReadsAndFences(3, 1));
    EXPECT_EQ(by_rings(32, bytes), ReadsAndFences(3, 1));
  }
}

TEST_F(Crossings, LargeBodiesAreReadEightToTwelveKibibytesAtATime) {
  EXPECT_EQ(by_rings(1, 60'000), ReadsAndFences(2 + 5, 1));
  EXPECT_EQ(by_rings(32, 1024), ReadsAndFences(3 + 4, 1));  // Each of eight warps copies four.
}

TEST_F(Crossings, AKernelThatHasNotAskedForExpressReadsItsBodyAgain) {
  worker().mailbox.calls_on_chip = 0;
  lend_again();
  EXPECT_EQ(by_rings(1, 64), ReadsAndFences(3, 1));
}

}  // namespace
}  // namespace margay::testing
