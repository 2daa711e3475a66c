#include "edge/dpdk/waiting_room.hpp"

#include <gtest/gtest.h>

#include "config/packet_memory.hpp"
#include "config/reader.hpp"

namespace margay::nf {
namespace {

/// An arrival's service, and its number. The first two services have a next hop each.
using Tags = std::vector<std::pair<std::uint16_t, std::uint16_t>>;

class WaitingRooms : public ::testing::Test {
 protected:
  Tags arrive(const Tags& tags, IpAddress sender = IpAddress::v4(0xC612'0001)) {
    std::vector<Arrival> arrivals;
    for (const auto& [service, number] : tags) arrivals.push_back({{}, {sender, number}, service});
    return tags_of(std::span{arrivals}.first(room.keep_some(arrivals)));
  }
  Tags let_go(Time now = Time{}) {
    std::array<Arrival, 2> arrivals{};
    return tags_of(std::span{arrivals}.first(room.let_go(arrivals, now)));
  }
  static Tags tags_of(std::span<const Arrival> arrivals) {
    Tags tags;
    for (const Arrival& arrival : arrivals) tags.emplace_back(arrival.service_port, arrival.sender.port);
    return tags;
  }

  config::Config config = config::read_text(R"(
version: 1
network: {address: 198.18.0.2/24, allow: [198.18.0.1]}
hosts: [{name: a, link: shm, endpoint: a}]
services:
  - {name: a, udp_port: 1, kernel: echo, framing: raw, reply_to: 198.18.0.8:9}
  - {name: b, udp_port: 2, kernel: echo, framing: raw, reply_to: 198.18.0.9:9, timeout: 1s}
  - {name: c, udp_port: 3, kernel: echo, framing: raw, reply_to: 239.1.2.3:9}
  - {name: d, udp_port: 4, kernel: echo, framing: raw}
)",
                                            "/waiting.yaml");
  NextHops next_hops{config};
  WaitingRoom room{config, next_hops};
};

TEST_F(WaitingRooms, ARequestWaitsOnlyForItsOwnNextHopAndKeepsItsOrder) {
  EXPECT_EQ(arrive({{1, 0}, {2, 1}, {3, 2}, {2, 3}, {4, 4}}), (Tags{{3, 2}, {4, 4}}));
  EXPECT_EQ(let_go(), Tags{});
  next_hops.learn(1, {2, 0, 0, 0, 0, 9});
  EXPECT_EQ(arrive({{2, 5}}), Tags{});
  EXPECT_EQ(let_go(), (Tags{{2, 1}, {2, 3}}));
  EXPECT_EQ(let_go(), (Tags{{2, 5}}));
  EXPECT_EQ(arrive({{1, 6}, {2, 7}}), (Tags{{2, 7}}));
}

TEST_F(WaitingRooms, ItGoesOnAnywayAfterTheLongestWait) {
  const Time before = Clock::now();
  arrive({{1, 0}});
  EXPECT_EQ(let_go(before + WaitingRoom::kLongestWait - Duration{1}), Tags{});
  EXPECT_FALSE(room.empty());
  EXPECT_EQ(let_go(Clock::now() + WaitingRoom::kLongestWait), (Tags{{1, 0}}));
  EXPECT_TRUE(room.empty());
}

TEST_F(WaitingRooms, ItWaitsNoLongerThanItsServicesTimeout) {
  arrive({{2, 0}});
  EXPECT_EQ(let_go(Clock::now() + std::chrono::seconds{1}), (Tags{{2, 0}}));
}

TEST_F(WaitingRooms, ASenderThatIsNotAllowedTakesNoPlace) {
  EXPECT_EQ(arrive({{1, 0}}, IpAddress::v4(0xC612'0007)), (Tags{{1, 0}}));
  EXPECT_TRUE(room.empty());
}

TEST_F(WaitingRooms, AHopsOldestRequestGoesOnWhenItsShareOfThePlacesIsFull) {
  for (unsigned number = 0; number < config::kWaitingRequests / 2; ++number)
    ASSERT_EQ(arrive({{1, number}}), Tags{});
  EXPECT_EQ(arrive({{1, 998}, {2, 0}, {1, 999}}), (Tags{{1, 0}, {1, 1}}));
}

}  // namespace
}  // namespace margay::nf
