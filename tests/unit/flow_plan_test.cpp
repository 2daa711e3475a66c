#include "edge/dpdk/flow_plan.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/errors.hpp"

namespace margay::nf {

void PrintTo(const FlowRule& rule, std::ostream* out) { *out << describe(rule); }

namespace {

using config::Isolate;
using testing::HasSubstr;
using testing::ThrowsMessage;
using Ports = std::vector<std::uint16_t>;

constexpr config::MacAddress kMac{2, 0, 0, 0, 0, 2};
constexpr IpAddress kOwn = IpAddress::v4(0xC612'0002);
constexpr std::nullopt_t kFragments = std::nullopt;

PortCapabilities port_of(const char* driver, bool can_isolate = true, bool has_rss = true) {
  return {driver, kMac, can_isolate, has_rss};
}

/// Services on UDP ports 1, 2 and 3, of which the `large` take fragments, and a group for each list of ports.
config::Config config_of(Isolate isolate, const std::vector<Ports>& groups, const Ports& large = {}) {
  config::Config config;
  config.network.addresses = {{kOwn, 24}};
  config.network.isolate = isolate;
  for (const std::uint16_t port : Ports{1, 2, 3}) config.services.emplace_back().udp_port = port;
  for (const std::uint16_t port : large) config.services[port - 1U].max_request = 1473;
  for (const Ports& ports : groups) {
    config::Group& group = config.groups.emplace_back();
    group.queue = static_cast<unsigned>(config.groups.size() - 1);
    group.udp_ports = ports;
  }
  return config;
}

auto refused_with(const char* words) { return ThrowsMessage<UsageError>(HasSubstr(words)); }

TEST(FlowPlan, AutoIsolatesOnlyABifurcatedDriver) {
  struct Row {
    const char* driver;
    Isolate asked;
    bool isolated;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"mlx5_pci", Isolate::kAuto, true},
           {"mlx5_auxiliary", Isolate::kAuto, true},
           {"mlx5_pci", Isolate::kOff, false},
           {"net_tap", Isolate::kAuto, false},
           {"net_tap", Isolate::kOn, true},
           {"net_i40e", Isolate::kAuto, false},
       }) {
    EXPECT_EQ(plan_flows(config_of(row.asked, {{}}), port_of(row.driver)).isolated, row.isolated)
        << row.driver;
  }
}

TEST(FlowPlan, AnotherDriversRssHashesFragmentsWithNoRule) {
  EXPECT_TRUE(plan_flows(config_of(Isolate::kOff, {{}, {}}, {1}), port_of("net_virtio")).rules.empty());
}

TEST(FlowPlan, RulesSendEachServiceToItsGroups) {
  struct Row {
    const char* name;
    Isolate isolate;
    std::vector<Ports> groups;
    Ports large;
    std::vector<FlowRule> rules;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"plain RSS", Isolate::kOff, {{}, {}}, {}, {}},
           {"mlx5's own RSS could part fragments",
            Isolate::kOff,
            {{}, {}},
            {1},
            {{kOwn, kFragments, {0, 1}}}},
           {"but not on one queue", Isolate::kOff, {{}}, {1}, {}},
           {"one group that lists all", Isolate::kOff, {{1, 2, 3}}, {}, {}},
           {"isolated, one group", Isolate::kOn, {{}}, {}, {{kOwn, 1, {0}}, {kOwn, 2, {0}}, {kOwn, 3, {0}}}},
           {"isolated, RSS",
            Isolate::kOn,
            {{}, {}},
            {},
            {{kOwn, 1, {0, 1}}, {kOwn, 2, {0, 1}}, {kOwn, 3, {0, 1}}}},
           {"the rest avoids a listing group",
            Isolate::kOff,
            {{}, {2}, {}},
            {},
            {{kOwn, 1, {0, 2}}, {kOwn, 2, {1}}, {kOwn, 3, {0, 2}}}},
           {"two groups list a port",
            Isolate::kOff,
            {{1}, {1, 2}, {}},
            {},
            {{kOwn, 1, {0, 1}}, {kOwn, 2, {1}}, {kOwn, 3, {2}}}},
           {"all groups list a port", Isolate::kOff, {{1, 2}, {1, 3}}, {}, {{kOwn, 2, {0}}, {kOwn, 3, {1}}}},
           {"isolated, fragments",
            Isolate::kOn,
            {{}},
            {3},
            {{kOwn, 1, {0}}, {kOwn, 2, {0}}, {kOwn, 3, {0}}, {kOwn, kFragments, {0}}}},
           {"fragments follow their service",
            Isolate::kOff,
            {{1}, {}, {}},
            {2},
            {{kOwn, 1, {0}}, {kOwn, 2, {1, 2}}, {kOwn, 3, {1, 2}}, {kOwn, kFragments, {1, 2}}}},
           {"fragments go where all their services are",
            Isolate::kOff,
            {{1}, {1, 2}, {2, 3}},
            {1, 2},
            {{kOwn, 1, {0, 1}}, {kOwn, 2, {1, 2}}, {kOwn, 3, {2}}, {kOwn, kFragments, {1}}}},
       }) {
    EXPECT_EQ(plan_flows(config_of(row.isolate, row.groups, row.large), port_of("mlx5_pci")).rules, row.rules)
        << row.name;
  }
}

TEST(FlowPlan, RulesNameQueuesAndNotPlacesInTheFile) {
  config::Config config = config_of(Isolate::kOff, {{1}, {}, {}});
  std::swap(config.groups[0].queue, config.groups[2].queue);
  EXPECT_EQ(plan_flows(config, port_of("mlx5_pci")).rules,
            (std::vector<FlowRule>{{kOwn, 1, {2}}, {kOwn, 2, {0, 1}}, {kOwn, 3, {0, 1}}}));
}

TEST(FlowPlan, EachAddressHasEveryServiceAndAGroupOnlyThoseThatListIt) {
  constexpr IpAddress kOwn6{0x2001'0002ULL << 32U, 2};
  constexpr IpAddress kShared = IpAddress::v4(0xEF01'0203);
  constexpr IpAddress kOfSmall{0xFF15ULL << 48U, 1};
  config::Config config = config_of(Isolate::kOn, {{1}, {}}, {2, 3});
  config.network.addresses.push_back({kOwn6, 64});
  config.services[0].max_request = config.network.frame_payload();
  config.services[0].multicast = {kOfSmall};
  config.services[1].multicast = config.services[2].multicast = {kShared};
  EXPECT_EQ(plan_flows(config, port_of("mlx5_pci")).rules,
            (std::vector<FlowRule>{{kOwn, 1, {0}},
                                   {kOwn6, 1, {0}},
                                   {kOfSmall, 1, {0}},
                                   {kOwn, 2, {1}},
                                   {kOwn6, 2, {1}},
                                   {kShared, 2, {1}},
                                   {kOwn, 3, {1}},
                                   {kOwn6, 3, {1}},
                                   {kShared, 3, {1}},
                                   {kOwn, kFragments, {1}},
                                   {kOwn6, kFragments, {1}},
                                   {kShared, kFragments, {1}}}));
}

TEST(FlowPlan, ARequestThatFitsAJumboFrameNeedsNoRuleForFragments) {
  config::Config config = config_of(Isolate::kOn, {{}}, {1});
  config.network.mtu = 9000;
  EXPECT_EQ(plan_flows(config, port_of("mlx5_pci")).rules.size(), config.services.size());
}

TEST(FlowPlan, APortIsAskedOnlyForWhatTheConfigNeeds) {
  const PortCapabilities bare = port_of("net_bare", false, false);
  EXPECT_TRUE(plan_flows(config_of(Isolate::kAuto, {{}, {}}, {1}), bare).rules.empty());
  EXPECT_EQ(plan_flows(config_of(Isolate::kAuto, {{1}, {}}), bare).rules.size(), 3U);
  EXPECT_THAT([&] { plan_flows(config_of(Isolate::kOn, {{}}), bare); },
              refused_with("net_bare cannot isolate"));
  EXPECT_THAT(
      [&] {
        plan_flows(config_of(Isolate::kOff, {{1}, {}, {}}), bare);
      },
      refused_with("no RSS to send UDP port 2 to queue(s) 1, 2"));
}

TEST(FlowPlan, AnIsolatedPortKeepsItsOwnMacAddress) {
  config::Config config = config_of(Isolate::kAuto, {{}});
  config.network.mac = kMac;
  EXPECT_TRUE(plan_flows(config, port_of("mlx5_pci")).isolated);
  config.network.mac = {2, 0, 0, 0, 0, 3};
  EXPECT_THAT([&] { plan_flows(config, port_of("mlx5_pci")); }, refused_with("remove `mac`"));
  EXPECT_FALSE(plan_flows(config, port_of("net_tap")).isolated);
}

}  // namespace
}  // namespace margay::nf
