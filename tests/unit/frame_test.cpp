#include "edge/dpdk/frame.hpp"

#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "config/reader.hpp"
#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/late_checksum.hpp"
#include "edge/dpdk/plain_frame.hpp"

namespace margay::nf {
namespace {

using Bytes = std::vector<std::uint8_t>;

constexpr config::MacAddress kOwnMac{2, 0, 0, 0, 0, 2};
constexpr config::MacAddress kClientMac{2, 0, 0, 0, 0, 1};

/// RFC 1071, written out so that it owes nothing to the code under test.
unsigned internet_checksum(std::span<const std::uint8_t> bytes, unsigned sum = 0) {
  for (std::size_t i = 0; i < bytes.size(); ++i) sum += i % 2 == 0 ? bytes[i] * 256U : bytes[i];
  while (sum > 0xFFFF) sum = sum % 0x10000 + sum / 0x10000;
  return 0xFFFF - sum;
}

void put16(Bytes& bytes, std::size_t at, std::size_t value) {
  bytes[at] = static_cast<std::uint8_t>(value >> 8U);
  bytes[at + 1] = static_cast<std::uint8_t>(value);
}

/// Writes the UDP header between two machines, whose addresses are their numbers after a prefix.
void finish_udp(Bytes& frame, std::size_t udp, unsigned from, unsigned to, unsigned sum_of_prefixes) {
  put16(frame, udp, from * 1000U);
  put16(frame, udp + 2, to * 1000U);
  put16(frame, udp + 4, frame.size() - udp);
  const auto pseudo = static_cast<unsigned>(sum_of_prefixes + from + to + 17 + frame.size() - udp);
  const unsigned checksum = internet_checksum(std::span{frame}.subspan(udp), pseudo);
  put16(frame, udp + 6, checksum == 0 ? 0xFFFF : checksum);
}

/// Between 198.18.0.1:1000 and 198.18.0.2:2000.
Bytes udp_frame(bool to_dpu, const Bytes& payload, std::size_t option_words = 0) {
  const std::uint8_t from = to_dpu ? 1 : 2;
  const std::uint8_t to = to_dpu ? 2 : 1;
  Bytes frame{2, 0, 0, 0,    0, to, 2,  0, 0, 0,   0,  from, 8,    0,   0,  0, 0,
              0, 0, 0, 0x40, 0, 64, 17, 0, 0, 198, 18, 0,    from, 198, 18, 0, to};
  frame[14] = static_cast<std::uint8_t>(0x45 + option_words);
  frame.insert(frame.end(), 4 * option_words, 1);
  const std::size_t udp = frame.size();
  frame.resize(udp + 8);
  frame.insert(frame.end(), payload.begin(), payload.end());
  put16(frame, 16, frame.size() - 14);
  put16(frame, 24, internet_checksum(std::span{frame}.subspan(14, udp - 14)));
  finish_udp(frame, udp, from, to, 2 * 0xC612);
  return frame;
}

/// Between [2001:2::1]:1000 and [2001:2::2]:2000, behind that many headers of destination options.
Bytes udp6_frame(bool to_dpu, const Bytes& payload, std::size_t headers = 0) {
  const std::uint8_t from = to_dpu ? 1 : 2;
  const std::uint8_t to = to_dpu ? 2 : 1;
  Bytes frame{2, 0, 0, 0, 0, to, 2, 0, 0, 0, 0, from, 0x86, 0xDD, 0x60, 0, 0, 0, 0, 0, 17, 64};
  for (const std::uint8_t last : {from, to})
    frame.insert(frame.end(), {0x20, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, last});
  for (std::size_t i = 0; i < headers; ++i) {
    frame[i == 0 ? 20 : frame.size() - 8] = 60;
    frame.insert(frame.end(), {17, 0, 1, 4, 0, 0, 0, 0});
  }
  const std::size_t udp = frame.size();
  frame.resize(udp + 8);
  frame.insert(frame.end(), payload.begin(), payload.end());
  put16(frame, 18, frame.size() - 54);
  finish_udp(frame, udp, from, to, 2 * 0x2003);
  return frame;
}

class Frames : public ::testing::Test {
 protected:
  Bytes random_bytes(std::size_t count) {
    Bytes bytes(count);
    for (std::uint8_t& byte : bytes) byte = static_cast<std::uint8_t>(random());
    return bytes;
  }
  std::optional<Frame> parse(const Bytes& frame, Vouched vouched = {}) {
    const auto bytes = std::as_bytes(std::span{frame});
    const std::optional<Frame> other = parse_frame(bytes, self, vouched, datagram);
    const auto fields = [](const Arrival& each) {
      return std::tuple{each.message.data, each.message.size, each.sender,
                        each.receipt,      each.service_port, each.multicast};
    };
    if (Arrival quick{}; plain.read(bytes, vouched, quick) || plain.read_any(bytes, vouched, quick)) {
      if (LateChecksum::intact(quick.message)) {
        EXPECT_TRUE(!other && fields(quick) == fields(datagram));
        ++plain_frames;
      } else {
        EXPECT_EQ(other, Frame::kBadChecksum);
      }
    }
    return other;
  }
  Bytes reply_to(Bytes frame, const Bytes& body, bool offload = false) {
    frame.resize(2048);
    const Send reply{nullptr, std::as_bytes(std::span{body}), {}, 0};
    auto* start = reinterpret_cast<std::byte*>(frame.data());
    frame.resize(holds_ipv6(start)
                     ? write_reply<Family::kIpv6>(start, reply, ReplyStamp{reply}, self.mac, offload)
                     : write_reply<Family::kIpv4>(start, reply, ReplyStamp{reply}, self.mac, offload));
    return frame;
  }

  config::Config config = config::read_text(R"(
version: 1
network: {address: ["2001:2::2/64", 198.18.0.2/24, 198.18.0.3/24, "2001:2::3/64"]}
hosts: [{name: a, link: shm, endpoint: a}]
services: [{name: echo, udp_port: 2000, kernel: echo, framing: raw, multicast: [239.18.0.2, "ff15:2::2"]}]
)",
                                            "/frames.yaml");
  Interface self{config, {config.network, kOwnMac}};
  PlainFrameReader plain{self};
  Arrival datagram;
  unsigned plain_frames = 0;
  std::mt19937 random{1};
};

TEST_F(Frames, AnyDatagramParsesAndItsReplyIsExact) {
  for (unsigned trial = 0; trial < 2000; ++trial) {
    const Bytes payload = random_bytes(random() % 1400);
    Bytes frame = udp_frame(true, payload, random() % 2 * (random() % 11));
    frame.resize(frame.size() + random() % 20, 0xEE);
    ASSERT_EQ(parse(frame), std::nullopt);
    ASSERT_TRUE(std::ranges::equal(datagram.message.bytes(), std::as_bytes(std::span{payload})));
    ASSERT_EQ(datagram.sender, (IpEndpoint{IpAddress::v4(0xC6120001), 1000}));
    ASSERT_EQ(datagram.service_port, 2000);
    const Bytes body = random_bytes(random() % 1473);
    ASSERT_EQ(reply_to(frame, body), udp_frame(false, body));
  }
}

TEST_F(Frames, AnyIpv6DatagramParsesAndItsReplyIsExactWhoeverSumsIt) {
  for (unsigned trial = 0; trial < 500; ++trial) {
    const Bytes payload = random_bytes(random() % 1400);
    Bytes frame = udp6_frame(true, payload, random() % 2 * (random() % 5));
    frame.resize(frame.size() + random() % 20, 0xEE);
    ASSERT_EQ(parse(frame), std::nullopt);
    ASSERT_TRUE(std::ranges::equal(datagram.message.bytes(), std::as_bytes(std::span{payload})));
    ASSERT_EQ(datagram.sender, (IpEndpoint{{0x2001'0002'0000'0000, 1}, 1000}));
    const Bytes body = random_bytes(random() % 1453);
    ASSERT_EQ(reply_to(frame, body), udp6_frame(false, body));
    Bytes offloaded = reply_to(frame, body, true);
    put16(offloaded, 60, internet_checksum(std::span{offloaded}.subspan(54)));
    ASSERT_EQ(offloaded, udp6_frame(false, body));
  }
}

TEST_F(Frames, Ipv6WithNoChecksumIsRefusedWhateverThePortSays) {
  Bytes frame = udp6_frame(true, {1, 2, 3});
  put16(frame, 60, 0);
  EXPECT_EQ(parse(frame, {true, true}), Frame::kBadChecksum);
  EXPECT_EQ(plain_frames, 0U);
}

TEST_F(Frames, TheQuickReaderTakesPlainFramesAndNothingThatTheParserRefuses) {
  for (std::size_t bytes = 0; bytes < 200; ++bytes) {
    parse(udp_frame(true, random_bytes(bytes)));
    parse(udp6_frame(true, random_bytes(bytes)));
  }
  EXPECT_EQ(plain_frames, 400U);

  std::vector<Bytes> wholes{udp_frame(true, random_bytes(21)), udp6_frame(true, random_bytes(21))};
  wholes.push_back(wholes[0]);
  std::ranges::copy(Bytes{1, 0, 0x5E, 18, 0, 2}, wholes.back().begin());
  wholes.back()[30] = 239;
  wholes.push_back(wholes[1]);
  std::ranges::copy(Bytes{0x33, 0x33, 0, 0, 0, 2}, wholes.back().begin());
  put16(wholes.back(), 38, 0xFF15);
  for (const Bytes& whole : wholes) {
    EXPECT_EQ(parse(whole, {true, true}), std::nullopt);
    EXPECT_EQ(datagram.multicast, whole[0] != 2);
  }
  EXPECT_EQ(plain_frames, 404U);
  for (const Bytes& whole : wholes) {
    for (const Vouched vouched : {Vouched{}, Vouched{true, true}}) {
      for (auto end = whole.begin(); end != whole.end(); ++end) parse({whole.begin(), end}, vouched);
      for (std::size_t at = 0; at < whole.size(); ++at) {
        Bytes frame = whole;
        for (unsigned step = 0; step < 256; ++step, ++frame[at]) parse(frame, vouched);
      }
    }
  }
}

TEST_F(Frames, SumsAndCopiesAreExactAtEveryLength) {
  for (std::size_t bytes = 1; bytes < 65536; bytes += bytes < 300 ? 1 : 2609) {
    for (const Bytes& data : {random_bytes(bytes), Bytes(bytes, 0xFF)}) {
      Bytes copy(bytes);
      const auto from = std::as_bytes(std::span{data});
      ASSERT_EQ(be16toh(Sum{}.add(from).checksum()), internet_checksum(data)) << bytes;
      ASSERT_EQ(be16toh(Sum{}.add_and_copy(from, reinterpret_cast<std::byte*>(copy.data())).checksum()),
                internet_checksum(data));
      ASSERT_EQ(copy, data);
    }
  }
}

TEST_F(Frames, AChecksumThatComesToZeroIsSentAsAllOnes) {
  const Bytes zeros = udp_frame(false, {0, 0});
  const Bytes reply = reply_to(udp_frame(true, {}), {zeros[40], zeros[41]});
  EXPECT_EQ((Bytes{reply[40], reply[41]}), (Bytes{0xFF, 0xFF}));
}

TEST_F(Frames, AnOffloadedReplyIsExactOnceTheNicHasSummedIt) {
  const Bytes body = random_bytes(99);
  Bytes reply = reply_to(udp_frame(true, {}), body, true);
  put16(reply, 24, internet_checksum(std::span{reply}.subspan(14, 20)));
  put16(reply, 40, internet_checksum(std::span{reply}.subspan(34)));
  EXPECT_EQ(reply, udp_frame(false, body));
}

TEST_F(Frames, OnlyWhatThePortVouchesForGoesUnchecked) {
  Bytes frame = udp_frame(true, {1, 2, 3});
  ++frame.back();
  EXPECT_EQ(parse(frame, {.ip = true, .udp = false}), Frame::kBadChecksum);
  EXPECT_EQ(parse(frame, {.ip = false, .udp = true}), std::nullopt);
}

TEST_F(Frames, NoCutOrFlippedBitPassesAsADatagram) {
  const Bytes whole = udp_frame(true, random_bytes(21), 1);
  for (auto end = whole.begin(); end != whole.end(); ++end)
    ASSERT_EQ(parse({whole.begin(), end}), Frame::kMalformed);
  for (std::size_t bit = 8 * (kOwnMac.size() + kClientMac.size()); bit < 8 * whole.size(); ++bit) {
    Bytes frame = whole;
    frame[bit / 8] ^= static_cast<std::uint8_t>(1U << bit % 8);
    ASSERT_NE(parse(frame), std::nullopt) << "bit " << bit;
  }
}

TEST_F(Frames, WhateverTheHeadersSayThePayloadLiesInsideTheFrame) {
  unsigned parsed = 0;
  for (unsigned trial = 0; trial < 50000; ++trial) {
    const bool ipv6 = trial % 2 == 0;
    const Bytes payload = random_bytes(random() % 40);
    Bytes damaged = ipv6 ? udp6_frame(true, payload, 2) : udp_frame(true, payload);
    for (unsigned i = 0; i < 2; ++i)
      damaged[14 + random() % (ipv6 ? 64 : 28)] = static_cast<std::uint8_t>(random() % 0x50);
    const Bytes frame{damaged};  // With no spare capacity, so that a sanitizer sees any overrun.
    if (parse(frame, {.ip = true, .udp = true})) continue;
    ++parsed;
    const auto bytes = std::as_bytes(std::span{frame});
    ASSERT_LE(datagram.message.data + datagram.message.size, bytes.data() + bytes.size());
  }
  EXPECT_GT(parsed, 1000U);
}

}  // namespace
}  // namespace margay::nf
