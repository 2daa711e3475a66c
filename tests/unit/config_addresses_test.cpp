#include <fmt/format.h>
#include <gmock/gmock.h>

#include <random>

#include "base/errors.hpp"
#include "base/socket_name.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"

namespace margay::config {
namespace {

constexpr const char* kBothFamilies = R"(address: [198.18.0.2/24, "2001:2::2/64"])";
constexpr const char* kWildcards = R"(stack: linux, address: [0.0.0.0, "::"])";

/// Service `s` is at port 7000, and has those keys. Service `t` is at port 7001, and hears 239.0.0.1.
Config with_addresses(std::string_view network, std::string_view service = "") {
  return read_text(fmt::format(R"(
version: 1
network: {{{}}}
hosts: [{{name: h, link: shm, endpoint: h.sock}}]
services:
  - {{name: s, udp_port: 7000, kernel: echo, framing: raw, {}}}
  - {{name: t, udp_port: 7001, kernel: echo, framing: raw, multicast: 239.0.0.1}}
)",
                               network, service),
                   "a.yaml");
}

std::string address_refusal(std::string_view network, std::string_view service = "") {
  try {
    with_addresses(network, service);
    return "";
  } catch (const UsageError& error) {
    return error.what();
  }
}

IpNetwork network_of(std::string_view text) {
  const auto network = parse_network(text);
  if (!network) throw Error{"{} is no network", text};
  return *network;
}

TEST(Addresses, EachIsReadBackFromItsTextAndItsSocketName) {
  std::mt19937_64 chance{13};  // NOLINT(cert-msc*): a failure must repeat
  for (int i = 0; i < 2000; ++i) {
    const auto sparse = [&] { return chance() >> chance() % 64 << chance() % 64; };
    const IpAddress address =
        i % 2 == 0 ? IpAddress::v4(static_cast<std::uint32_t>(chance())) : IpAddress{sparse(), sparse()};
    const IpEndpoint endpoint{address, static_cast<std::uint16_t>(1 + chance() % 65535)};
    const IpNetwork network{address, static_cast<unsigned>(chance() % (address.bits() + 1))};
    ASSERT_EQ(parse_endpoint(to_string(endpoint)), endpoint);
    ASSERT_EQ(parse_network(to_string(network)), network);
    ASSERT_EQ(SocketName{*SocketName{endpoint}.get()}.endpoint(), endpoint);

    const auto bit = static_cast<unsigned>(chance() % address.bits());
    IpAddress other = address;
    (bit < 64 ? other.low : other.high) ^= std::uint64_t{1} << bit % 64;
    ASSERT_EQ(network.contains(other), bit < address.bits() - network.prefix) << to_string(network);
  }
  EXPECT_EQ(to_string(IpEndpoint{IpAddress::v4(0x7F000001), 9464}), "127.0.0.1:9464");
  EXPECT_EQ(to_string(IpEndpoint{{0x2001'0002'0000'0000, 9}, 80}), "[2001:2::9]:80");
}

TEST(Addresses, ANetworkHoldsNothingOfTheOtherFamily) {
  EXPECT_FALSE(network_of("::/0").contains(IpAddress::v4(0xC6120001)));
  EXPECT_FALSE(network_of("0.0.0.0/0").contains(network_of("::1").address));
}

TEST(Addresses, AnEndpointHasBracketsOnlyAroundIpv6) {
  for (const char* text :
       {"::1:80", "[::1]", "[::1]:0", "[127.0.0.1]:80", "[::ffff:1.2.3.4]:80", "[]:80", ":80"})
    EXPECT_EQ(parse_endpoint(text), std::nullopt) << text;
}

TEST(Addresses, TheStackAndTheFamiliesSetTheDefaultOfMaxRequest) {
  EXPECT_EQ(with_addresses("address: 198.18.0.2/24").services[0].max_request, 1472U);
  EXPECT_EQ(with_addresses(kBothFamilies).services[0].max_request, 1452U);
  EXPECT_EQ(with_addresses(kWildcards).services[0].max_request, 65507U);
}

TEST(Addresses, EachMistakeIsNamed) {
  struct Case {
    const char* network;
    const char* service;
    const char* words;  ///< Empty where there is no mistake.
  };
  const std::vector<Case> cases{
      {"address: 127.0.0.1", "", "add `stack: linux`"},
      {"address: [198.18.0.2/24, 198.18.0.2/16]", "", "listed twice"},
      {R"(address: [198.18.0.2/24, "ff15::1/64"])", "", "unicast"},
      {R"(address: [198.18.0.2/24, "2001:2::2/64"], mtu: 1279)", "", "at least 1280"},
      {"address: 198.18.0.2/24, gateway: 198.19.0.1", "", "within a prefix"},
      {"address: 198.18.0.2/24, gateway: 198.18.0.2", "", "another machine"},
      {"address: 198.18.0.2/24, gateway: [198.18.0.1, 198.18.0.3]", "", "one gateway for each"},
      {"stack: linux, address: [0.0.0.0, 127.0.0.1]", "", "a wildcard stands for every IPv4"},
      {R"(stack: linux, address: [127.0.0.1, "::"])", "", ""},
      {"stack: linux, address: 239.0.0.1", "", "belongs in a service's `multicast`"},
      {"stack: linux, address: 127.0.0.1, vlan: 7", "", "only the dpdk stack"},
      {kBothFamilies, "multicast: 198.18.0.9", "a multicast group"},
      {kBothFamilies, "multicast: 224.0.0.1", "reserved"},
      {kBothFamilies, R"(multicast: "ff01::5")", "reserved"},
      {kBothFamilies, "multicast: [239.0.0.2, 239.0.0.2]", "listed twice"},
      {"address: 198.18.0.2/24", R"(multicast: "ff15::1")", "has no IPv6 address"},
      {"address: 198.18.0.2/24", R"(reply_to: "[2001:2::9]:9")", "has no IPv6 address"},
      {kBothFamilies, "reply_to: 198.18.0.9:9, reply: false", "nothing to send"},
      {kBothFamilies, "reply_to: 198.18.0.255:9", "one machine"},
      {kBothFamilies, "reply_to: 198.18.0.0:9", "one machine"},
      {"address: 198.18.0.2/24, gateway: 198.18.0.0", "", "another machine"},
      {"address: 198.18.0.1/31", "reply_to: 198.18.0.0:9", ""},
      {R"(address: [198.18.0.2/24, "fe80::2/64"], gateway: "fe80::1")", R"(reply_to: "[2001:2::9]:9")",
       "link-local"},
      {"stack: linux, address: [0.0.0.0, ::]", "", "IPv6 address in quotes"},
      {kWildcards, "reply_to: [::1]:9", "IPv6 address in quotes"},
      {kWildcards, "reply_to: 0.0.0.0:7000", "one machine"},
      {kWildcards, "reply_to: 255.255.255.255:9", "one machine"},
      {kBothFamilies, "reply_to: 198.19.0.9:9", "network.gateway"},
      {"address: 198.18.0.2/24, gateway: 198.18.0.1", "reply_to: 198.19.0.9:9", ""},
      {kBothFamilies, "reply_to: 198.18.0.2:7001", "loop back in"},
      {kBothFamilies, "reply_to: 239.0.0.1:7001", "loop back in"},
      {kBothFamilies, "reply_to: 239.0.0.1:7000", ""},
      {kBothFamilies, "reply_to: 198.18.0.9:7000", ""},
      {kWildcards, "reply_to: 127.0.0.9:7001", "loop back in"},
      {kWildcards, R"(reply_to: "[::1]:7000")", "loop back in"},
      {kWildcards, "reply_to: 127.0.0.1:7002", ""},
      {"stack: linux, address: 127.0.0.1", "reply_to: 127.0.0.1:7000", "loop back in"},
      {"stack: linux, address: 127.0.0.1", "reply_to: 127.0.0.2:7000", ""},
  };
  for (const auto& [network, service, words] : cases) {
    const std::string refusal = address_refusal(network, service);
    EXPECT_THAT(refusal, ::testing::HasSubstr(words)) << network << " " << service;
    EXPECT_EQ(refusal.empty(), *words == '\0') << network << " " << service << ": " << refusal;
  }
}

}  // namespace
}  // namespace margay::config
