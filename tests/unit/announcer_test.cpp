// What a port says by the clock, on a clock that the test moves. The system tests check the frames' bytes.

#include "edge/dpdk/discovery/announcer.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "config/reader.hpp"

namespace margay::nf {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

constexpr IpAddress kFirstGroup = IpAddress::v4(0xEF00'0001);
constexpr IpAddress kEveryGroup = IpAddress::v4(0);
constexpr config::MacAddress kCollectorMac{2, 0, 0, 0, 0, 9};

class Announcers : public ::testing::Test {
 protected:
  using Said = std::vector<std::string>;

  /// What is said until then, since the last call.
  Said until(Duration since_start) {
    while (now_ < Time{since_start}) announcer->tick(now_ += milliseconds{10});
    return std::exchange(said_, {});
  }
  /// The whole seconds at which that is said, up to `last`.
  std::vector<long> seconds_of(const std::string& words, long last) {
    std::vector<long> found;
    for (long second = std::chrono::ceil<seconds>(now_.time_since_epoch()).count(); second <= last;
         ++second) {
      for (const std::string& each : until(seconds{second})) {
        if (each == words) found.push_back(second);
      }
    }
    return found;
  }
  void hear(const IpAddress& group, GroupProtocol version) {
    neighbourhood.memberships.hear({group, version, milliseconds{100}}, now_);
  }

 private:
  bool note(std::span<const std::byte> frame) {
    if (!port_takes_frames) return false;
    if (read16(&frame[12]) == kEtherTypeArp) {
      said_.emplace_back("ask");
      return true;
    }
    const std::span<const std::byte> igmp = read_ip(frame)->payload;
    const std::map<unsigned, std::string> names{{2, "member"},       {3, "leave"},        {4, "join"},
                                                {0x12, "v1 member"}, {0x16, "v2 member"}, {0x17, "v2 leave"}};
    said_.push_back(names.at(read8(&igmp[igmp.size() == 8 ? 0 : 8])) + " " +
                    std::to_string(read8(&igmp.back())));
    return true;
  }

  Said said_;
  Time now_;

 protected:
  bool port_takes_frames = true;
  config::Config config = config::read_text(R"(
version: 1
network: {address: 198.18.0.2/24, gateway: 198.18.0.1}
hosts: [{name: a, link: shm, endpoint: a}]
services:
  - {name: a, udp_port: 1, kernel: echo, framing: raw, multicast: [239.0.0.1, 239.0.0.2], reply_to: 198.19.0.8:9}
  - {name: b, udp_port: 2, kernel: echo, framing: raw, multicast: 239.0.0.1, reply_to: 198.19.0.9:9}
)",
                                            "/announcer.yaml");
  Interface self{config, {config.network, {2, 0, 0, 0, 0, 2}}};
  Neighbourhood neighbourhood{config, false};
  std::optional<Announcer> announcer{std::in_place, self, neighbourhood,
                                     [this](std::span<const std::byte> frame) { return note(frame); },
                                     Time{}};
};

TEST_F(Announcers, ItAsksOnceForASharedGatewayThenJoinsEachGroupOnceAndLeavesAtTheEnd) {
  EXPECT_THAT(until({}), ElementsAre("ask", "join 1", "join 2"));
  announcer.reset();
  EXPECT_THAT(until({}), ElementsAre("leave 1", "leave 2"));
}

TEST_F(Announcers, NoneIsNeededBesideLinuxOrForAPlainIpv4Service) {
  EXPECT_TRUE(Announcer::is_needed(neighbourhood));
  EXPECT_FALSE(Announcer::is_needed({config, true}));
  config::Config plain = config;
  plain.services.assign(1, {});
  EXPECT_FALSE(Announcer::is_needed({plain, false}));
}

TEST_F(Announcers, JoinsAreRepeatedLessAndLessOften) {
  EXPECT_THAT(seconds_of("join 1", 200), ElementsAre(0, 1, 3, 7, 15, 31, 63, 123, 183));
}

TEST_F(Announcers, ANextHopIsAskedUntilItAnswersThenRefreshedAndForgottenAfterALongSilence) {
  EXPECT_THAT(seconds_of("ask", 2), ElementsAre(0, 1, 2));
  neighbourhood.next_hops.learn(0, kCollectorMac);
  EXPECT_THAT(seconds_of("ask", 15), ElementsAre(13, 14, 15));
  until(seconds{42});
  EXPECT_EQ(neighbourhood.next_hops.mac(0), kCollectorMac);
  until(seconds{43});
  EXPECT_EQ(neighbourhood.next_hops.mac(0), std::nullopt);
}

TEST_F(Announcers, AFloodOfQueriesGetsOneAnswerInTimeForEachGroupThatItAsksAbout) {
  until(milliseconds{100});
  for (unsigned i = 0; i < 100; ++i) hear(kEveryGroup, GroupProtocol::kIgmp3OrMld2);
  EXPECT_THAT(until(milliseconds{200}), ElementsAre("member 1", "member 2"));
  hear(kFirstGroup, GroupProtocol::kIgmp3OrMld2);
  hear(IpAddress::v4(0xEF00'0003), GroupProtocol::kIgmp3OrMld2);
  hear(IpAddress{}, GroupProtocol::kIgmp2OrMld1);
  EXPECT_THAT(until(milliseconds{900}), ElementsAre("member 1"));
}

TEST_F(Announcers, ItSpeaksTheOldestQueriersVersionUntilThatHasGone) {
  until(milliseconds{100});
  hear(kEveryGroup, GroupProtocol::kIgmp1);
  EXPECT_THAT(until(milliseconds{200}), ElementsAre("v1 member 1", "v1 member 2"));
  until(seconds{100});
  hear(kEveryGroup, GroupProtocol::kIgmp2OrMld1);
  EXPECT_THAT(seconds_of("v2 member 1", 350), ElementsAre(303));
  EXPECT_THAT(seconds_of("join 1", 400), ElementsAre(363));
}

TEST_F(Announcers, WhatThePortRefusesIsSaidOnceItTakesFramesAgain) {
  until({});
  port_takes_frames = false;
  EXPECT_THAT(until(milliseconds{3500}), IsEmpty());
  port_takes_frames = true;
  EXPECT_THAT(until(milliseconds{3600}), ElementsAre("ask", "join 1", "join 2"));
}

}  // namespace
}  // namespace margay::nf
