#include <gtest/gtest.h>

#include <cstdlib>
#include <random>

#include "edge/dpdk/late_checksum.hpp"
#include "host/link/body_copy.hpp"
#include "support/rig.hpp"

namespace margay::testing {
namespace {

std::string random_text(std::mt19937& random, std::size_t bytes) {
  std::string text(bytes, '\0');
  for (char& byte : text) byte = static_cast<char>(random());
  return text;
}

/// The sum of headers whose checksum is right for `payload`. It owes nothing to the code under test.
std::uint32_t header_sum_for(const std::string& payload) {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; i < payload.size(); ++i) {
    sum += std::uint64_t{static_cast<std::uint8_t>(payload[i])} << 8 * (i % 2);
  }
  return static_cast<std::uint32_t>(0xFFFF - sum % 0xFFFF);
}

void flip_a_bit(std::mt19937& random, std::string& payload) {
  char& byte = payload[random() % payload.size()];
  byte = static_cast<char>(byte ^ 1 << random() % 8);
}

/// Returns the copy's verdict, and checks that it wrote the body and nothing past the body's padding.
template <class Edge = nf::LateChecksum>
bool copied(bool streaming, const std::string& payload, std::uint32_t header_bytes,
            std::uint32_t header_sum) {
  struct alignas(ring::kAlignment) Chunk {
    std::array<char, ring::kAlignment> bytes;
  };
  // Exactly sized, so that a sanitizer sees any read beyond it.
  const std::vector<char> datagram{payload.begin(), payload.end()};
  const nf::Message message{nullptr, reinterpret_cast<const std::byte*>(datagram.data()),
                            static_cast<std::uint32_t>(datagram.size()), header_sum};
  const auto body = message.bytes().subspan(header_bytes);
  const std::size_t padded = ring::aligned(static_cast<std::uint32_t>(body.size()));
  std::vector<Chunk> room(padded / sizeof(Chunk) + 1, Chunk{{'?'}});
  auto* to = reinterpret_cast<std::byte*>(room.data());

  const auto copy_with = [&](auto&& copy) { return Edge::copy_body(message, header_bytes, to, copy); };
  const bool intact = streaming ? copy_with(nf::StreamingCopy{body}) : copy_with(nf::CachedCopy{});
  EXPECT_TRUE(std::ranges::equal(body, std::span{to, body.size()}));
  EXPECT_EQ(room.back().bytes, Chunk{{'?'}}.bytes);
  return intact;
}

TEST(Staging, BothCopiesAreExactAndFindAFlippedBitAtEveryLength) {
  std::mt19937 random{1};
  for (std::size_t bytes = 1; bytes <= ring::kMaxBody; bytes += bytes < 200 ? 1 : 5021) {
    for (const std::uint32_t header_bytes : {0U, 14U, 16U}) {
      if (header_bytes > bytes) continue;
      for (const bool streaming : {false, true}) {
        SCOPED_TRACE(::testing::Message{} << bytes << " bytes, header " << header_bytes << ", " << streaming);
        std::string payload = random() % 4 == 0 ? std::string(bytes, '\xFF') : random_text(random, bytes);
        const std::uint32_t header_sum = header_sum_for(payload);
        ASSERT_TRUE(copied(streaming, payload, header_bytes, header_sum));
        flip_a_bit(random, payload);
        ASSERT_FALSE(copied(streaming, payload, header_bytes, header_sum));
        ASSERT_TRUE(copied(streaming, payload, header_bytes, 0));
        ASSERT_TRUE(copied<nf::ConfirmedOnArrival>(streaming, payload, header_bytes, 0));
      }
    }
  }
}

TEST(Staging, CorruptDatagramsTakeNoRoomInTheBacklog) {
  Rig rig{{"name: s, kernel: echo, backlog: 8"}, {"service: s, host: a"}};
  rig.connect();
  const std::string sound = margay_request(99, "x");
  std::vector<Answer> expected;
  for (unsigned round = 0; round < 8; ++round) {
    for (unsigned i = 0; i < 7; ++i) {
      rig.edge().deliver({{kClientAddress, 1}, 1, margay_request(99, "y"), header_sum_for(sound)});
    }
    expected.push_back({rig.send("z"), framing::Status::kOk, "z"});
  }
  rig.settle();
  EXPECT_EQ(rig.take_answers(), expected);
}

/// Sends sound and corrupt datagrams into every state of a group that a seed can make.
class MixedTraffic {
 public:
  explicit MixedTraffic(unsigned seed)
      : random_{seed},
        rig_{{std::string{"name: s, kernel: echo, max_request: 1400"} + either(", backlog: 40", "") +
              either(", batch: 5", "") + either(", dispatch: flow", "")},
             {std::string{"service: s, host: a"} + either(", count: 3", "") + either(", bytes: 8KiB", "")}} {}

  void run() {
    for (unsigned step = 0; step < 12; ++step) {
      if (step == 1) rig_.connect();
      const std::size_t typical = below(2) == 0 ? below(40) : 300 + below(1000);
      const unsigned one_corrupt_in = below(2) == 0 ? 1 + below(40) : 1000;
      for (unsigned count = below(65); count > 0; --count) {
        send(below(8) == 0 ? below(1450) : typical, below(one_corrupt_in) == 0);
      }
      rig_.pass(below(2) == 0 ? kTick : Duration{1});
      ASSERT_EQ(rig_.ledger().services[0].requests, requests_);
      ASSERT_EQ(rig_.ledger().frames[nf::Frame::kBadChecksum], corrupt_);
      if (below(3) == 0) rig_.settle();
    }
    rig_.settle();
    check_answers();
  }

 private:
  unsigned below(unsigned bound) { return static_cast<unsigned>(random_() % bound); }
  const char* either(const char* rare, const char* usual) { return below(3) == 0 ? rare : usual; }

  void send(std::size_t body_bytes, bool corrupt) {
    const std::string body = random_text(random_, body_bytes);
    const std::uint64_t id = next_id_++;
    MemoryEdge::Packet packet{{kClientAddress, static_cast<std::uint16_t>(1 + below(9))},
                              below(30) == 0 ? kNoService : kService,
                              margay_request(id, body)};
    // Some come checked by the port.
    if (corrupt || below(5) > 0) packet.header_sum = header_sum_for(packet.payload);
    if (corrupt) {
      flip_a_bit(random_, packet.payload);
      ++corrupt_;
    } else if (packet.service_port == kService) {
      waiting_.emplace(id, body);
      ++requests_;
    }
    rig_.edge().deliver(std::move(packet));
  }

  void check_answers() {
    for (const Answer& answer : rig_.take_answers()) {
      const auto request = waiting_.extract(answer.id);
      ASSERT_FALSE(request.empty()) << answer;
      ASSERT_EQ(answer.body, answer.status == framing::Status::kOk ? request.mapped() : "");
    }
    EXPECT_TRUE(waiting_.empty());
    EXPECT_GT(rig_.ledger().services[0].replies, 0U);
    EXPECT_EQ(rig_.channel().failure(), nullptr);
    EXPECT_EQ(rig_.edge().packets_held(), 0U);
  }

  static constexpr std::uint16_t kService = 1;
  static constexpr std::uint16_t kNoService = 2;

  std::mt19937 random_;
  Rig rig_;
  std::map<std::uint64_t, std::string> waiting_;
  std::uint64_t next_id_ = 0;
  std::uint64_t requests_ = 0;
  std::uint64_t corrupt_ = 0;
};

TEST(Staging, ACorruptDatagramIsNeverARequestAndCostsNoOtherItsAnswer) {
  const unsigned seeds = std::getenv("MARGAY_EMULATED") != nullptr ? 5 : 60;
  for (unsigned seed = 0; seed < seeds && !HasFailure(); ++seed) {
    SCOPED_TRACE(::testing::Message{} << "seed " << seed);
    MixedTraffic{seed}.run();
  }
}

}  // namespace
}  // namespace margay::testing
