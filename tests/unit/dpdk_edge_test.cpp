// The shipped group on a real DPDK port that sends slowly: net_ring, whose transmit ring the test empties.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>

#include "base/handles.hpp"
#include "config/reader.hpp"
#include "edge/dpdk/dpdk_port.hpp"
#include "edge/dpdk/eal.hpp"
#include "edge/dpdk/mbuf.hpp"
#include "group/dpdk_group.hpp"
#include "host/link/shm_link.hpp"
#include "support/rig.hpp"

namespace margay::testing {
namespace {

using nf::Drop;

constexpr unsigned kWireSlots = 31;
constexpr std::uint16_t kEcho = 1;
constexpr std::uint16_t kFlooded = 2;
constexpr std::uint16_t kCount = 3;
constexpr std::uint16_t kFeed = 4;

class Eal : public ::testing::Environment {
 public:
  void SetUp() override {
    // EAL makes a folder of its own there, rather than in /var/run/dpdk.
    setenv("RUNTIME_DIRECTORY", ::testing::TempDir().c_str(), 1);
    eal_.emplace(std::vector<std::string>{"edge-test", "--no-huge", "--no-pci", "--no-shconf",
                                          "--no-telemetry", "-m", "128"});
  }
  void TearDown() override { eal_.reset(); }

 private:
  std::optional<nf::Eal> eal_;
};
const auto* const kEal = ::testing::AddGlobalTestEnvironment(new Eal);

using Ring = Owned<rte_ring, rte_ring_free>;

config::Config config_on(rte_ring* to_dpu, rte_ring* from_dpu, std::string_view more_services) {
  static unsigned ports_made = 0;  // A closed port keeps its name.
  const int port = rte_eth_from_rings(std::to_string(ports_made++).c_str(), &to_dpu, 1, &from_dpu, 1, 0);
  return config::read_text(fmt::format(R"(
version: 1
network: {{address: 198.18.0.2/24, port: {}, mac: "02:00:00:00:00:02"}}
hosts: [{{name: a, link: shm, endpoint: a}}]
services:
  - {{name: echo, udp_port: {}, framing: margay, kernel: echo}}
  - {{name: flooded, udp_port: {}, framing: margay, kernel: echo, max_request: 20}}
  - {{name: count, udp_port: {}, framing: margay, kernel: {}, batch: 64}}
{}
)",
                                       port, kEcho, kFlooded, kCount, MARGAY_LONG_REPLY, more_services),
                           "/edge.yaml");
}

class SlowPort : public ::testing::Test {
 protected:
  explicit SlowPort(std::string_view more_services = "")
      : config_{config_on(to_dpu_.get(), from_dpu_.get(), more_services)} {
    host_.lend();
    channel_.emplace(std::make_unique<nf::ShmLink>(host_.region().data(), host_.layout()), host_.layout(),
                     nf::Channel::Options{});
    group_.handoff(0).offer(*channel_);
    group_.set_receiving(true);
    pass(kTick);
  }
  void TearDown() override {
    take_frames(kWireSlots);
    EXPECT_EQ(port_.counters().mbufs_in_use, 0U);
  }

  void request(std::uint16_t service, const std::string& body) {
    const std::string payload = margay_request(0, body);
    rte_udp_hdr udp{rte_cpu_to_be_16(std::uint16_t{40000}), rte_cpu_to_be_16(service),
                    rte_cpu_to_be_16(static_cast<std::uint16_t>(sizeof udp + payload.size())), udp_checksum_};
    deliver(IPPROTO_UDP, std::string{reinterpret_cast<const char*>(&udp), sizeof udp} + payload);
  }
  /// From now on requests have wrong checksums, and the port says this of them.
  void spoil_checksums(std::uint64_t port_says) {
    ol_flags_ = port_says;
    udp_checksum_ = ip_checksum_error_ = 1;
  }
  void ping() { deliver(IPPROTO_ICMP, std::string{"\x08\0\xF7\xFF\0\0\0\0", 8}); }
  void ask_for_mac() {
    deliver_frame({"\x08\x06\0\1\x08\0\6\4\0\1\2\0\0\0\0\1\xC6\x12\0\1\0\0\0\0\0\0\xC6\x12\0\2", 30});
  }

  void pass(Duration elapsed = {}) {
    group_.poll_once(now_ += elapsed);
    for (std::size_t worker = 0; worker < host_.workers(); ++worker) host_.turn(worker);
  }

  /// Lets the wire carry up to that many, and keeps what follows their IP headers.
  void take_frames(unsigned most) {
    for (void* frame = nullptr; most > 0 && rte_ring_dequeue(from_dpu_.get(), &frame) == 0; --most) {
      const Owned<rte_mbuf, rte_pktmbuf_free> packet{nf::mbuf_of(frame)};
      const std::string_view bytes{reinterpret_cast<const char*>(nf::data_of(*packet)), packet->data_len};
      carried_.emplace_back(bytes.substr(nf::kEthernetBytes + nf::kIpBytes));
    }
  }

  [[nodiscard]] const std::vector<std::string>& carried() const { return carried_; }
  [[nodiscard]] auto outcomes(std::uint16_t service) const {
    const nf::ServiceLedger& ledger = group_.ledger().services[service - 1U];
    return std::tuple{ledger.replies, ledger.in_flight, ledger.dropped[Drop::kTxFull]};
  }

 private:
  void deliver(std::uint8_t protocol, const std::string& segment) {
    rte_ipv4_hdr ip{};
    ip.version_ihl = RTE_IPV4_VHL_DEF;
    ip.total_length = rte_cpu_to_be_16(static_cast<std::uint16_t>(sizeof ip + segment.size()));
    ip.next_proto_id = protocol;
    ip.src_addr = rte_cpu_to_be_32(kClientAddress.as_v4());
    ip.dst_addr = rte_cpu_to_be_32(config_.network.addresses.front().address.as_v4());
    ip.hdr_checksum = rte_ipv4_cksum(&ip) ^ ip_checksum_error_;
    deliver_frame(std::string{"\x08\0", 2} + std::string{reinterpret_cast<const char*>(&ip), sizeof ip} +
                  segment);
  }

  void deliver_frame(const std::string& type_and_packet) {
    const std::string frame = std::string{"\2\0\0\0\0\2\2\0\0\0\0\1", 12} + type_and_packet;
    rte_mbuf* packet = rte_pktmbuf_alloc(rte_mempool_lookup("margay_0"));
    ASSERT_NE(packet, nullptr);
    frame.copy(rte_pktmbuf_append(packet, static_cast<std::uint16_t>(frame.size())), frame.size());
    packet->ol_flags = ol_flags_;
    ASSERT_EQ(rte_ring_enqueue(to_dpu_.get(), packet), 0);
  }

  Ring to_dpu_{rte_ring_create("to_dpu", 1024, 0, 0)};
  Ring from_dpu_{rte_ring_create("from_dpu", kWireSlots + 1, 0, 0)};
  config::Config config_;
  nf::DpdkPort port_{config_};
  nf::DpdkEdge edge_ = port_.edge(0);
  SteppedHost host_{config_, 0};
  std::optional<nf::Channel> channel_;
  nf::Group<nf::DpdkEdge> group_{config_, config_.groups.front(), edge_};
  std::vector<std::string> carried_;
  Time now_;
  std::uint64_t ol_flags_ = 0;
  std::uint16_t udp_checksum_ = 0;
  std::uint16_t ip_checksum_error_ = 0;
};

TEST_F(SlowPort, AWrongChecksumIsPassedOnlyWhereThePortSaysThatTheDataIsSound) {
  using Verdict = std::pair<std::uint64_t, bool>;
  const std::array<Verdict, 4> of_ip{{{RTE_MBUF_F_RX_IP_CKSUM_UNKNOWN, false},
                                      {RTE_MBUF_F_RX_IP_CKSUM_BAD, false},
                                      {RTE_MBUF_F_RX_IP_CKSUM_GOOD, true},
                                      {RTE_MBUF_F_RX_IP_CKSUM_NONE, true}}};
  const std::array<Verdict, 4> of_udp{{{RTE_MBUF_F_RX_L4_CKSUM_UNKNOWN, false},
                                       {RTE_MBUF_F_RX_L4_CKSUM_BAD, false},
                                       {RTE_MBUF_F_RX_L4_CKSUM_GOOD, true},
                                       {RTE_MBUF_F_RX_L4_CKSUM_NONE, true}}};
  for (const auto& [ip_flags, ip_sound] : of_ip) {
    for (const auto& [udp_flags, udp_sound] : of_udp) {
      const std::size_t before = carried().size();
      spoil_checksums(ip_flags | udp_flags);
      request(kEcho, "wanted");
      for (unsigned turn = 0; turn < 4; ++turn) pass(kTick);
      take_frames(1);
      EXPECT_EQ(carried().size() - before, ip_sound && udp_sound ? 1 : 0) << ip_flags << ' ' << udp_flags;
    }
  }
}

TEST_F(SlowPort, FloodsOfRefusalsPingsAndArpCostAnotherServiceNoReply) {
  constexpr unsigned kPasses = 200;
  for (unsigned turn = 0; turn < kPasses + 20; ++turn) {
    for (unsigned i = 0; i < 8 && turn < kPasses; ++i) {
      request(kEcho, "wanted");
      for (unsigned more = 0; more < 3; ++more) request(kFlooded, "far too large");
      ping();
      ping();
      ask_for_mac();
      ask_for_mac();
    }
    pass(kTick);
    take_frames(10);
  }
  EXPECT_EQ(std::ranges::count_if(carried(),
                                  [](const std::string& segment) { return segment.ends_with("wanted"); }),
            8 * kPasses);
  EXPECT_GT(carried().size(), 9 * kPasses);  // What is left of the wire carries the others.
  EXPECT_EQ(outcomes(kEcho), std::tuple(8 * kPasses, 0, 0));
}

TEST_F(SlowPort, ArpIsAnsweredEvenWhileRepliesFillIt) {
  for (unsigned turn = 0; turn < 100; ++turn) {
    for (unsigned i = 0; i < 16; ++i) request(kEcho, "wanted");
    if (turn >= 50) ask_for_mac();
    pass(kTick);
    take_frames(8);
  }
  EXPECT_GE(std::ranges::count_if(carried(),
                                  [](const std::string& segment) { return !segment.ends_with("wanted"); }),
            10);
  for (unsigned turn = 0; turn < 100; ++turn) {
    pass(kTick);
    take_frames(kWireSlots);
  }
}

TEST_F(SlowPort, RepliesOfManyFragmentsLeaveWholeAndCountOnlyOnceTheyHave) {
  constexpr unsigned kRequests = 400;
  constexpr std::uint32_t kBytes = config::largest_datagram(1500) - sizeof(framing::Header);
  for (unsigned i = 0; i < kRequests; ++i)
    request(kCount, {reinterpret_cast<const char*>(&kBytes), sizeof kBytes});
  for (unsigned turn = 0; turn < 700; ++turn) {
    pass(kTick);
    ASSERT_LE(std::get<0>(outcomes(kCount)) * config::kMaxFragments, carried().size() + kWireSlots);
    take_frames(5);
  }
  ASSERT_EQ(outcomes(kCount), std::tuple(kRequests, 0, 0));
  ASSERT_EQ(carried().size(), kRequests * config::kMaxFragments);

  std::string counted;
  for (std::uint32_t i = 0; i < kBytes; ++i) counted += static_cast<char>(i % 251);
  for (std::size_t first = 0; first < carried().size(); first += config::kMaxFragments) {
    std::string segment;
    for (const std::string& part : std::span{carried()}.subspan(first, config::kMaxFragments))
      segment += part;
    ASSERT_EQ(parse_answer(segment.substr(nf::kUdpBytes)), (Answer{0, framing::Status::kOk, counted}));
  }
}

TEST_F(SlowPort, ADeadOneLosesItsRepliesAfterAWhileAndIsWaitedForAgainOnceItSends) {
  const auto serve = [&](unsigned requests) {
    for (unsigned i = 0; i < requests; ++i) request(kEcho, "x");
    for (unsigned i = 0; i < 4; ++i) pass();
  };
  serve(kWireSlots + 9);
  pass(nf::FrameSender::kPatience - kTick);
  EXPECT_EQ(outcomes(kEcho), std::tuple(kWireSlots, 9, 0));
  pass(kTick);
  EXPECT_EQ(outcomes(kEcho), std::tuple(kWireSlots, 0, 9));
  serve(1);
  EXPECT_EQ(outcomes(kEcho), std::tuple(kWireSlots, 0, 10));

  take_frames(1);
  serve(3);
  EXPECT_EQ(outcomes(kEcho), std::tuple(kWireSlots + 1, 2, 10));
  take_frames(2);
  pass();
  EXPECT_EQ(outcomes(kEcho), std::tuple(kWireSlots + 3, 0, 10));
}

/// The collector is the machine that `ask_for_mac` speaks for.
class SlowPortWithCollector : public SlowPort {
 protected:
  SlowPortWithCollector()
      : SlowPort{fmt::format(
            "  - {{name: feed, udp_port: {}, framing: margay, kernel: echo, reply_to: 198.18.0.1:9}}",
            kFeed)} {}
};

TEST_F(SlowPortWithCollector, WhileThatIsUnknownOnlyItsOwnResultsAreLostAndEachServiceIsCountedRight) {
  constexpr unsigned kPasses = 40;
  constexpr unsigned kResults = 4 * kPasses + config::kWaitingRequests;
  const auto serve = [&] {
    for (unsigned turn = 0; turn < 4 * kPasses; ++turn) {
      for (unsigned i = 0; i < 4 && turn < kPasses; ++i) {
        request(kFeed, "result");
        request(kEcho, "wanted");
      }
      pass();
      ASSERT_LE(std::get<0>(outcomes(kFeed)), kResults);
      take_frames(turn < kPasses ? 2 : 8);  // So that results come to wait among replies.
    }
  };
  const auto count_carried = [&](std::string_view body) {
    return std::ranges::count_if(carried(),
                                 [&](const std::string& segment) { return segment.ends_with(body); });
  };
  for (unsigned i = 0; i < config::kWaitingRequests; ++i) request(kFeed, "result");
  serve();
  EXPECT_EQ(outcomes(kEcho), std::tuple(4 * kPasses, 0, 0));
  EXPECT_EQ(outcomes(kFeed), std::tuple(0, 0, 4 * kPasses));
  EXPECT_EQ(std::pair(count_carried("wanted"), count_carried("result")), std::pair(4L * kPasses, 0L));

  ask_for_mac();
  serve();
  EXPECT_EQ(outcomes(kFeed), std::tuple(kResults, 0, 4 * kPasses));
  EXPECT_EQ(count_carried("result"), kResults);
}

}  // namespace
}  // namespace margay::testing
