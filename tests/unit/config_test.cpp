#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <tuple>

#include "base/errors.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"

namespace margay::config {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

constexpr const char* kFile = "/etc/margay/a.yaml";

constexpr std::string_view kEveryKey = R"(version: 1
idle: poll
metrics: 127.0.0.1:9464
network:
  address: 198.18.0.2/24     # a comment
  port: 0000:03:00.0
  mac: "02:00:00:00:00:02"
  mtu: 9000
  allow: [198.18.0.0/15, 192.0.2.1]
hosts:
  - name: gpu0
    link: shm
    endpoint: ./gpu0.sock
    backend: cpu
    threads: 3
  - name: gpu1
    link: verbs
    endpoint: 198.19.0.1:7471
    backend: cuda
    device: 1
    key_file: ../margay.key
    max_dpus: 2
    lost_after: 250ms
services:
  - name: echo
    udp_port: 11111
    kernel: echo
    framing: sockperf
    header_bytes: 16
    max_request: 65507
    batch: 32
    backlog: 64
    dispatch: flow
    timeout: 500us
    idempotent: true
    args: {}
  - name: sink
    udp_port: 9
    kernel: sink.so
    framing: raw
    reply: false
    args:
      weights: model.safetensors
      scale: 010
groups:
  - lcore: 3
    queue: 0
    rings:
      - {service: sink, host: gpu0}
      - {service: echo, host: gpu1, count: 4, bytes: 100001}
    udp_ports: [9, 11111]
)";

/// A file with two hosts, whose services are given.
Config read_services(std::string_view services) {
  return read_text(fmt::format(R"(version: 1
network: {{address: 198.18.0.2/24}}
hosts: [{{name: a, link: shm, endpoint: a.sock}}, {{name: b, link: shm, endpoint: b.sock}}]
services:{})",
                               services),
                   kFile);
}

TEST(ConfigValues, TopLevelAndNetworkKeysAreRead) {
  const Config config = read_text(kEveryKey, kFile);
  EXPECT_EQ(config.directory, "/etc/margay");
  EXPECT_EQ(config.idle, Idle::kPoll);
  EXPECT_EQ(to_string(config.metrics.value_or(IpEndpoint{})), "127.0.0.1:9464");
  const Network& network = config.network;
  EXPECT_THAT(network.addresses, ElementsAre(IpNetwork{IpAddress::v4(0xC6120002), 24}));
  EXPECT_EQ(network.port, "0000:03:00.0");
  EXPECT_EQ(network.mac, (MacAddress{2, 0, 0, 0, 0, 2}));
  EXPECT_EQ(network.mtu, 9000U);
  EXPECT_THAT(network.allow, ElementsAre(IpNetwork{IpAddress::v4(0xC6120000), 15},
                                         IpNetwork{IpAddress::v4(0xC0000201), 32}));
  EXPECT_EQ(network.where, "/etc/margay/a.yaml:4");
}

TEST(ConfigValues, KeysThatShareThePortAreRead) {
  const auto with = [](std::string_view line) {
    std::string text{kEveryKey};
    return read_text(text.insert(text.find("mtu:"), fmt::format("{}\n  ", line)), kFile).network;
  };
  EXPECT_EQ(with("").vlan, std::nullopt);
  EXPECT_EQ(with("vlan: 4094").vlan, 4094);
  EXPECT_EQ(with("").isolate, Isolate::kAuto);
  EXPECT_EQ(with("isolate: auto").isolate, Isolate::kAuto);
  EXPECT_EQ(with("isolate: on").isolate, Isolate::kOn);
  EXPECT_EQ(with("isolate: true").isolate, Isolate::kOn);
  EXPECT_EQ(with("isolate: off").isolate, Isolate::kOff);
  EXPECT_THAT(read_text(kEveryKey, kFile).groups[0].udp_ports, ElementsAre(9, 11111));
}

TEST(ConfigValues, HostKeysAreReadAndPathsStartBesideTheFile) {
  const auto hosts = read_text(kEveryKey, kFile).hosts;
  ASSERT_EQ(hosts.size(), 2U);
  EXPECT_EQ(hosts[0].socket_path, "/etc/margay/gpu0.sock");
  EXPECT_EQ(hosts[0].backend, Backend::kCpu);
  EXPECT_EQ(hosts[0].threads, 3U);
  EXPECT_EQ(hosts[1].link, LinkKind::kVerbs);
  EXPECT_EQ(to_string(hosts[1].address), "198.19.0.1:7471");
  EXPECT_EQ(hosts[1].backend, Backend::kCuda);
  EXPECT_EQ(hosts[1].device, 1U);
  EXPECT_EQ(hosts[1].key_file, "/etc/margay.key");
  EXPECT_EQ(hosts[1].max_dpus, 2U);
  EXPECT_EQ(hosts[1].lost_after, 250ms);
  EXPECT_EQ(hosts[1].where, "/etc/margay/a.yaml:16");
}

TEST(ConfigValues, ServiceKeysAreReadAndArgumentsKeptAsWritten) {
  const auto services = read_text(kEveryKey, kFile).services;
  ASSERT_EQ(services.size(), 2U);
  const Service& echo = services[0];
  EXPECT_EQ(echo.udp_port, 11111);
  EXPECT_EQ(echo.kernel, "echo");
  EXPECT_EQ(echo.framing, Framing::kSockperf);
  EXPECT_EQ(echo.max_body(), 65507U - 16);
  EXPECT_EQ(echo.batch, 32U);
  EXPECT_EQ(echo.backlog, 64U);
  EXPECT_EQ(echo.dispatch, Dispatch::kFlow);
  EXPECT_EQ(echo.timeout, 500us);
  EXPECT_TRUE(echo.idempotent);
  const Service& sink = services[1];
  EXPECT_EQ(sink.kernel, "/etc/margay/sink.so");
  EXPECT_FALSE(sink.reply);
  EXPECT_EQ(sink.max_request, 9000U - 28);
  EXPECT_THAT(sink.args.at("scale"), testing::FieldsAre("010", "/etc/margay/a.yaml:44"));
}

TEST(ConfigValues, RingsReferByIndexAndRoundTheirBytesDown) {
  const auto groups = read_text(kEveryKey, kFile).groups;
  ASSERT_EQ(groups.size(), 1U);
  EXPECT_EQ(groups[0].lcore, 3U);
  EXPECT_THAT(groups[0].rings,
              ElementsAre(testing::FieldsAre(1U, 0U, 1U, std::nullopt, "/etc/margay/a.yaml:49"),
                          testing::FieldsAre(0U, 1U, 4U, 100000U, "/etc/margay/a.yaml:50")));
}

TEST(ConfigValues, ARelativeFileNameStillGivesAbsolutePaths) {
  const Config config = read_services(" [{name: s, udp_port: 1, kernel: lib/k, framing: raw}]");
  EXPECT_EQ(config.services.at(0).kernel, "/etc/margay/lib/k");
  std::string text{kEveryKey};
  text.replace(text.find("./gpu0"), 1, "/run");
  EXPECT_EQ(read_text(text, "a.yaml").services.at(1).kernel, std::filesystem::current_path() / "sink.so");
}

TEST(ConfigDefaults, EachFramingSetsItsHeaderBytes) {
  for (const auto& [framing, bytes] : {std::pair{"raw", 0U}, {"sockperf", 14U}, {"margay", 16U}}) {
    const Config config =
        read_services(fmt::format(" [{{name: s, udp_port: 1, kernel: k, framing: {}}}]", framing));
    EXPECT_EQ(config.services.at(0).header_bytes, bytes);
    EXPECT_EQ(config.services.at(0).max_request, 1472U);
  }
}

TEST(ConfigDefaults, WithoutGroupsEachServiceGetsOneWorkerOnEachHost) {
  const Config config = read_services(R"(
  - {name: s, udp_port: 1, kernel: echo, framing: raw}
  - {name: t, udp_port: 2, kernel: echo, framing: raw})");
  ASSERT_EQ(config.groups.size(), 1U);
  EXPECT_EQ(config.groups[0].lcore, std::nullopt);
  EXPECT_EQ(config.groups[0].queue, 0U);
  std::vector<std::tuple<std::size_t, std::size_t, unsigned>> rings;
  for (const Rings& ring : config.groups[0].rings) rings.emplace_back(ring.service, ring.host, ring.count);
  EXPECT_EQ(rings, (decltype(rings){{0, 0, 1}, {0, 1, 1}, {1, 0, 1}, {1, 1, 1}}));
}

TEST(ConfigDefaults, AHostNeedNotBeUsed) {
  const Config config = read_services(R"( [{name: s, udp_port: 1, kernel: echo, framing: raw}]
groups: [{lcore: 0, queue: 0, rings: [{service: s, host: b}]}])");
  EXPECT_EQ(config.groups.at(0).rings.size(), 1U);
}

TEST(ConfigAsPeopleWriteIt, WindowsLineEndsAndAByteOrderMarkChangeNothing) {
  std::string text = "\xEF\xBB\xBF";
  for (const char letter : kEveryKey) text += letter == '\n' ? "\r\n" : std::string{letter};
  EXPECT_THAT(read_text(text, kFile).services.at(1).args.at("scale"),
              testing::FieldsAre("010", "/etc/margay/a.yaml:44"));
}

TEST(ConfigAsPeopleWriteIt, DocumentMarkersAndATabInACommentAreAllowed) {
  EXPECT_EQ(read_text(fmt::format("#\tnote\n---\n{}...\n", kEveryKey), kFile).hosts.size(), 2U);
}

TEST(ConfigAsPeopleWriteIt, QuotesLetterCaseSpacesAndLeadingZerosAreUnderstood) {
  const Service service = read_services(R"(
  - name: s
    udp_port: "0080"
    kernel: echo
    framing: SockPerf
    max_request: 1 kib
    timeout: 20 MS
    idempotent: Yes
    args:
)")
                              .services.at(0);
  EXPECT_EQ(service.udp_port, 80);
  EXPECT_EQ(service.framing, Framing::kSockperf);
  EXPECT_EQ(service.max_request, 1024U);
  EXPECT_EQ(service.timeout, 20ms);
  EXPECT_TRUE(service.idempotent);
}

TEST(ConfigAsPeopleWriteIt, OwnKeysWinOverMergedOnesAndEarlierMergesOverLater) {
  const Config config = read_text(R"(version: 1
x-base: &base {kernel: echo, framing: raw, batch: 1, backlog: 1}
x-large: &large {batch: 2, backlog: 2}
network: {address: 198.18.0.2/31}
hosts: [{name: a, link: shm, endpoint: a.sock}]
services:
  - &first {name: s, udp_port: 1, batch: 3, <<: [*large, *base]}
  - {<<: *first, name: t, udp_port: 2}
)",
                                  kFile);
  ASSERT_EQ(config.services.size(), 2U);
  for (const Service& service : config.services) {
    EXPECT_EQ(service.kernel, "echo");
    EXPECT_EQ(service.batch, 3U);
    EXPECT_EQ(service.backlog, 2U);
  }
}

TEST(ConfigExamples, EveryShippedFileLoads) {
  unsigned files = 0;
  for (const auto& entry : std::filesystem::directory_iterator{MARGAY_SOURCE_DIR "/config"}) {
    if (entry.path().extension() != ".yaml" || entry.path().filename() == "alerts.yaml") continue;
    EXPECT_FALSE(read_file(entry.path()).groups.empty()) << entry.path();
    ++files;
  }
  EXPECT_GE(files, 2U);
}

std::string mutated(std::string text, unsigned seed) {
  constexpr std::string_view kSyntax = "\n\n  :-[]{},&*!|>'\"#?%<0\\";
  std::mt19937 random{seed};
  for (unsigned edit = 0; edit <= seed % 3; ++edit) {
    const std::size_t at = random() % text.size();
    const std::size_t length = random() % 24;
    switch (random() % 4) {
      case 0:
        text[at] = static_cast<char>(random());
        break;
      case 1:
        text.insert(at, 1, kSyntax[random() % kSyntax.size()]);
        break;
      case 2:
        text.erase(at, length);
        break;
      default:
        text.insert(at, text.substr(random() % text.size(), length));
    }
  }
  return text;
}

TEST(ConfigProperty, AMutatedFileLoadsOrIsRefusedInOneLineWithItsPlace) {
  unsigned loaded = 0;
  unsigned refused = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    try {
      ASSERT_FALSE(read_text(mutated(std::string{kEveryKey}, seed), kFile).groups.empty());
      ++loaded;
    } catch (const UsageError& error) {
      ASSERT_THAT(error.what(), testing::MatchesRegex("/etc/margay/a.yaml:[1-9][0-9]*: [^[:cntrl:]]+"));
      ++refused;
    }
  }
  EXPECT_GT(loaded, 0U);
  EXPECT_GT(refused, 0U);
}

}  // namespace
}  // namespace margay::config
