// An input is a byte of options, and then frames, each behind a byte of length. They take the queue's path
// through the parser and the table of fragments, and whatever would be sent is parsed as the client would.

#include <rte_ip.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

#include "edge/client_policy.hpp"
#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/late_checksum.hpp"
#include "edge/dpdk/plain_frame.hpp"
#include "expect.hpp"

namespace margay::nf {
namespace {

using Bytes = std::vector<std::byte>;

constexpr config::MacAddress kOwnMac{2, 0, 0, 0, 0, 2};
constexpr std::uint32_t kOwnAddress = 0xC6120002;
constexpr unsigned kLongest = config::largest_datagram(1500) + kUdpBytes;

using testing::require;

std::uint32_t number_at(std::span<const std::byte> bytes, std::size_t at, std::size_t width) {
  std::uint32_t number = 0;
  for (const std::byte byte : bytes.subspan(at, width))
    number = number << 8U | std::to_integer<unsigned>(byte);
  return number;
}

bool inside(std::span<const std::byte> part, std::span<const std::byte> whole) {
  return part.data() >= whole.data() && part.data() + part.size() <= whole.data() + whole.size();
}

enum class Shape : std::uint8_t { kAny, kArp, kIp, kUdp, kIcmp, kFragment, kCount };

/// Writes the fields that a fuzzer would seldom guess together.
void give_shape(Bytes& frame, Shape shape) {
  if (shape == Shape::kAny || frame.size() < kHeadersBytes) return;
  const auto put = [&](std::size_t at, std::size_t width, std::size_t number) {
    for (; width-- > 0; number >>= 8U) frame[at + width] = static_cast<std::byte>(number);
  };
  std::memcpy(frame.data(), kOwnMac.data(), kOwnMac.size());
  if (shape == Shape::kArp) {
    put(12, 2, 0x0806);
    put(14, 8, 0x0001'0800'06'04'0001);
    put(38, 4, kOwnAddress);
    return;
  }
  put(12, 2, 0x0800);
  put(30, 4, kOwnAddress);
  if (shape == Shape::kIp) return;
  put(14, 1, 0x45 + (number_at(frame, 14, 1) & 1U));
  put(16, 2, frame.size() - kEthernetBytes);
  put(20, 2, shape == Shape::kFragment ? number_at(frame, 20, 2) & 0x2007U : 0);
  put(23, 1, shape == Shape::kIcmp ? 1 : 17);
  if (shape == Shape::kIcmp) {
    put(40, 2, 0);  // Any word of the message may balance its sum.
    const std::size_t begin = kEthernetBytes + std::size_t{4} * (number_at(frame, 14, 1) & 15U);
    put(40, 2,
        rte_be_to_cpu_16(static_cast<std::uint16_t>(~rte_raw_cksum(&frame[begin], frame.size() - begin))));
  }
  if (shape != Shape::kFragment) return;
  put(18, 2, number_at(frame, 18, 2) & 1U);
  put(26, 4, kOwnAddress + 1);
}

class Queue {
 public:
  explicit Queue(Vouched vouched) : vouched_{vouched} {
    network_.addresses = {{IpAddress::v4(kOwnAddress), 24}};
    network_.mtu = 128;  // So that a frame of an input can exceed it.
  }

  void take(Bytes frame) {
    Arrival datagram;
    const std::optional<Frame> kind = parse_frame(frame, self_, vouched_, datagram);
    if (Arrival quick; PlainFrameReader{self_}.read(frame, vouched_, quick)) {
      require(LateChecksum::intact(quick.message) ? !kind && quick.message.data == datagram.message.data &&
                                                        quick.message.size == datagram.message.size
                                                  : kind == Frame::kBadChecksum);
    }
    if (!kind) {
      require(inside(datagram.message.bytes(), frame));
      reply_to(frame, datagram);
    } else if (kind == Frame::kArp || kind == Frame::kPing) {
      require(answer_frame(frame, *kind, self_) <= frame.size());
      check_ethernet(frame);
      require(
          ClientPolicy{network_}.admits(IpAddress::v4(number_at(frame, kind == Frame::kArp ? 38 : 30, 4))));
    } else if (kind == Frame::kTruncated) {
      check_start(frame);
    } else if (kind == Frame::kFragment) {
      Held& held = held_.emplace_back(Held{std::move(frame)});
      const auto [packets, receipt, bytes] = table_.add(read_fragment(held.frame.data()), &held, now_);
      if (receipt == Receipt::kWhole) {
        join(packets);
      } else {
        Held& first = *static_cast<Held*>(packets.front());
        ++first.returns;
        require(packets.size() == 1 && read_fragment(first.frame.data()).begin == 0);
        check_start(first.frame);
      }
    }
    now_ += FragmentTable::kLifetime / 32;
  }

  void finish() {
    table_.expire(Time::max());
    for (void* packet : table_.discarded()) ++static_cast<Held*>(packet)->returns;
    require(std::ranges::all_of(held_, [](const Held& held) { return held.returns == 1; }));
  }

 private:
  struct Held {
    Bytes frame;
    unsigned returns = 0;
  };

  static void check_ethernet(const Bytes& answer) {
    require((number_at(answer, 0, 1) & 1U) == 0);
    require(std::memcmp(answer.data(), kOwnMac.data(), kOwnMac.size()) != 0);
    require(std::memcmp(&answer[6], kOwnMac.data(), kOwnMac.size()) == 0);
  }

  void reply_to(const Bytes& request, const Arrival& datagram) const {
    Bytes answer = request;
    answer.resize(std::max<std::size_t>(request.size(), kHeadersBytes + datagram.message.size) +
                  sizeof(framing::Header));
    answer.resize(write_reply(answer.data(), {.body = datagram.message.bytes()}, self_, false));
    check_ethernet(answer);

    config::Network far;
    far.addresses = {{datagram.sender.address, 32}};
    Identity client{far, {}};
    std::memcpy(client.mac.data(), &request[6], client.mac.size());
    Arrival heard;
    require(!parse_frame(answer, client, {}, heard));
    require(heard.sender.address == IpAddress::v4(kOwnAddress) && heard.sender.port == datagram.service_port);
    require(heard.service_port == datagram.sender.port &&
            std::ranges::equal(heard.message.bytes(), datagram.message.bytes()));
  }

  void check_start(const Bytes& frame) const {
    Arrival start;
    if (const std::uint32_t whole = parse_start(frame, start); whole > 0) {
      require(inside(start.message.bytes(), frame) && start.message.size < whole);
      reply_to(frame, start);
    }
  }

  void join(std::span<const FragmentTable::Packet> whole) const {
    if (whole.empty()) return;
    const Bytes& head = static_cast<Held*>(whole.front())->frame;
    Bytes segment;
    for (void* packet : whole) {
      Held& held = *static_cast<Held*>(packet);
      ++held.returns;
      const Fragment fragment = read_fragment(held.frame.data());
      require(fragment.datagram == read_fragment(head.data()).datagram && fragment.begin == segment.size());
      require(fragment.last == (packet == whole.back()));
      const std::byte* bytes =
          held.frame.data() + kEthernetBytes + std::size_t{4} * (number_at(held.frame, 14, 1) & 15U);
      segment.insert(segment.end(), bytes, bytes + (fragment.end - fragment.begin));
    }
    require(whole.size() <= config::kMaxFragments && segment.size() <= kLongest);
    if (Arrival datagram; !parse_joined(head.data(), segment, datagram)) {
      require(inside(datagram.message.bytes(), segment));
      reply_to(head, datagram);
    }
  }

  config::Network network_;
  Identity self_{network_, kOwnMac};
  Vouched vouched_;
  FragmentTable table_{kLongest, {2, 5}};
  std::deque<Held> held_;
  Time now_;
};

void run(std::span<const std::byte> input) {
  if (input.empty()) return;
  const std::uint32_t options = number_at(input, 0, 1);
  Queue queue{{.ip = (options & 1U) != 0, .udp = (options & 2U) != 0}};
  for (input = input.subspan(1); !input.empty();) {
    const auto bytes = input.subspan(1, std::min<std::size_t>(number_at(input, 0, 1), input.size() - 1));
    input = input.subspan(1 + bytes.size());
    Bytes frame{bytes.begin(), bytes.end()};  // With no spare capacity, so that any overrun is seen.
    give_shape(frame, static_cast<Shape>((options >> 2U) % static_cast<unsigned>(Shape::kCount)));
    queue.take(std::move(frame));
  }
  queue.finish();
}

}  // namespace
}  // namespace margay::nf

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  margay::nf::run(std::as_bytes(std::span{data, size}));
  return 0;
}
