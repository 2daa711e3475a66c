#include "edge/linux/send_plan.hpp"

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <random>

namespace margay::nf {
namespace {

using Payload = std::vector<std::byte>;
/// A socket, the peer's port, and the address that it asked.
using Way = std::tuple<const UdpSocket*, std::uint16_t, std::uint64_t>;

Way way_of(const ReturnPath& path) { return {path.socket, path.peer.endpoint().port, path.asked.low}; }

class SendPlans : public ::testing::Test {
 public:
  SendPlans() {
    for (const std::size_t service : {0U, 0U, 1U})
      sockets.emplace_back(IpEndpoint{IpAddress::v4(0), 0}, service).longest_segment = 1472;
  }

  void add(std::size_t socket, std::uint16_t port, std::uint32_t asked, Payload payload) {
    Datagram& request = requests.emplace_back();
    request.path = {&sockets[socket], IpAddress::v4(asked), SocketName{{IpAddress::v4(1), port}}};
    const Payload& kept = payloads.emplace_back(std::move(payload));
    Send& send = sends.emplace_back();
    send.handle = &request;
    send.header_bytes = kept.size() >= 14 ? 14 : 0;
    std::copy_n(kept.begin(), send.header_bytes, send.header.begin());
    send.body = std::span{kept}.subspan(send.header_bytes);
    wanted[way_of(request.path)].push_back(kept);
  }

  std::deque<UdpSocket> sockets;
  std::deque<Datagram> requests;
  std::deque<Payload> payloads;
  std::vector<Send> sends;
  std::map<Way, std::vector<Payload>> wanted;
  SendPlan plan{{}};
};

TEST_F(SendPlans, InterleavedFlowsEachBecomeOneRun) {
  for (unsigned i = 0; i < 256; ++i) add(0, static_cast<std::uint16_t>(1000 + i % 4), 2, Payload(64));
  const auto runs = plan.arrange(sends);
  ASSERT_EQ(runs.size(), 4U);
  for (const SegmentRun& run : runs) EXPECT_EQ(run.datagrams, 64U);
}

TEST_F(SendPlans, CutAsLinuxCutsThemTheRunsAreTheSendsInOrder) {
  constexpr std::array<std::size_t, 8> kSizes{0, 1, 63, 64, 1400, 1472, 1473, ring::kMaxBody};
  for (unsigned seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::minstd_rand chance{seed + 1};
    const std::size_t usual = kSizes[chance() % 7];
    const auto peers = 1 + chance() % (seed % 2 == 0 ? 2 : 200);
    std::vector<std::size_t> services;
    std::size_t socket = 0;
    for (auto left = 1 + chance() % 256; left > 0; --left) {
      if (chance() % 100 == 0) socket = chance() % 3;
      const std::size_t size = chance() % 50 == 0 ? kSizes[chance() % kSizes.size()] : usual;
      add(socket, static_cast<std::uint16_t>(chance() % peers), chance() % 100 == 0 ? 3 : 2,
          Payload(size, static_cast<std::byte>(left)));
      services.push_back(sockets[socket].service);
    }

    std::map<Way, std::vector<Payload>> cut;
    std::vector<std::size_t> services_cut;
    for (const SegmentRun& run : plan.arrange(sends)) {
      ASSERT_TRUE(run.datagrams == 1 || (run.datagrams <= 64 && run.segment_bytes <= 1472));
      ASSERT_LE(run.bytes, ring::kMaxBody);
      services_cut.insert(services_cut.end(), run.datagrams, run.path.socket->service);
      std::uint32_t at = 0;
      do {
        const std::uint32_t end = std::min(at + run.segment_bytes, run.bytes);
        cut[way_of(run.path)].emplace_back(run.data + std::exchange(at, end), run.data + end);
      } while (at < run.bytes);
    }
    ASSERT_TRUE(cut == wanted);
    ASSERT_EQ(services_cut, services);
    sends.clear();
    wanted.clear();
  }
}

}  // namespace
}  // namespace margay::nf
