// An input is a byte of options, and then frames, each behind a byte of length. They take the queue's path
// through the parser and the table of fragments, and whatever would be sent is parsed as the client would.

#include <rte_ip.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <vector>

#include "edge/dpdk/answer.hpp"
#include "edge/dpdk/discovery/hear.hpp"
#include "edge/dpdk/late_checksum.hpp"
#include "edge/dpdk/multicast.hpp"
#include "edge/dpdk/plain_frame.hpp"
#include "expect.hpp"

namespace margay::nf {
namespace {

using Bytes = std::vector<std::byte>;

constexpr config::MacAddress kOwnMac{2, 0, 0, 0, 0, 2};
constexpr std::uint32_t kOwnAddress = 0xC6120002;
constexpr IpAddress kOwnAddress6{0x2001'0002'0000'0000, 2};
constexpr IpAddress kNeighbour6{kOwnAddress6.high, 3};
constexpr IpAddress kGroup = IpAddress::v4(0xEF01'0203);
constexpr IpAddress kGroup6{0xFF15ULL << 48U, 1};
constexpr std::uint16_t kGroupsPort = 7;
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

enum class Shape : std::uint8_t {
  kAny,
  kArp,
  kIp,
  kUdp,
  kIcmp,
  kFragment,
  kIgmp,
  kIpv6,
  kUdp6,
  kFragment6,
  kIcmp6,
  kMld,
  kCount
};

void put(Bytes& frame, std::size_t at, std::size_t width, std::size_t number) {
  for (; width-- > 0; number >>= 8U) frame[at + width] = static_cast<std::byte>(number);
}

void give_ipv6_shape(Bytes& frame, Shape shape, bool to_group) {
  if (frame.size() < kIpv6HeadersBytes + 8) return;
  const IpAddress to = !to_group                ? kOwnAddress6
                       : shape == Shape::kIcmp6 ? solicited_node_group(kOwnAddress6)
                                                : kGroup6;
  if (to_group) store(frame.data(), group_mac(to));
  put(frame, 12, 3, 0x86DD'60);
  put(frame, 18, 2, frame.size() - kEthernetBytes - kIpv6Bytes);
  store(&frame[38], to.bytes());
  if (shape == Shape::kUdp6) {
    put(frame, 20, 1, IPPROTO_UDP);
  } else if (shape == Shape::kFragment6) {
    put(frame, 20, 1, IPPROTO_FRAGMENT);
    store(&frame[22], kNeighbour6.bytes());
    put(frame, 54, 1,
        (number_at(frame, 54, 1) & 1U) == 0 ? unsigned{IPPROTO_UDP} : unsigned{IPPROTO_DSTOPTS});
    put(frame, 56, 2, number_at(frame, 56, 2) & 0x39U);
    put(frame, 58, 4, number_at(frame, 58, 4) & 1U);
  } else if (shape == Shape::kIcmp6) {
    put(frame, 20, 4, 0x3A'FF'2001);
    put(frame, 54, 2, 0x8000 | (number_at(frame, 54, 2) & 0x0F00U));
    if (frame.size() >= 78)
      store(&frame[62], (read8(&frame[62]) % 2 == 0 ? kOwnAddress6 : kNeighbour6).bytes());
  } else if (shape == Shape::kMld) {
    put(frame, 20, 4, 0x00'01'FE80);
    put(frame, 54, 8, 0x3A00'0502'0000'0100);
    put(frame, 62, 1, 130);
  }
  if (const auto ip = read_ip(frame); ip && ip->protocol == IPPROTO_ICMPV6 && ip->payload.size() >= 4) {
    const auto at = static_cast<std::size_t>(ip->payload.data() - frame.data()) + 2;
    put(frame, at, 2, 0);
    store(&frame[at], ip->pseudo_header(ip->payload.size()).add(ip->payload).checksum());
  }
}

config::Config own_config() {
  config::Config config;
  config.network.addresses = {{IpAddress::v4(kOwnAddress), 24}, {kOwnAddress6, 64}};
  config.network.mtu = 128;  // So that a frame of an input can exceed it.
  for (const IpAddress& collector : {IpAddress::v4(kOwnAddress + 1), kNeighbour6}) {
    config::Service& service = config.services.emplace_back();
    service.udp_port = kGroupsPort;
    service.multicast = {collector.is_v4() ? kGroup : kGroup6};
    service.reply_to = {collector, 9};
  }
  return config;
}

/// Writes the fields that a fuzzer would seldom guess together.
void give_shape(Bytes& frame, Shape shape, bool to_group) {
  if (shape == Shape::kAny || frame.size() < kHeadersBytes) return;
  std::memcpy(frame.data(), kOwnMac.data(), kOwnMac.size());
  if (shape >= Shape::kIpv6) return give_ipv6_shape(frame, shape, to_group);
  if (shape == Shape::kArp) {
    put(frame, 12, 2, 0x0806);
    put(frame, 14, 8, 0x0001'0800'06'04'0001);
    put(frame, 38, 4, kOwnAddress);
    return;
  }
  put(frame, 12, 2, 0x0800);
  put(frame, 30, 4, to_group ? kGroup.as_v4() : kOwnAddress);
  if (to_group) store(frame.data(), group_mac(kGroup));
  if (shape == Shape::kIp) return;
  put(frame, 14, 1, 0x45 + (number_at(frame, 14, 1) & 1U));
  put(frame, 16, 2, frame.size() - kEthernetBytes);
  put(frame, 20, 2, shape == Shape::kFragment ? number_at(frame, 20, 2) & 0x2007U : 0);
  put(frame, 23, 1,
      shape == Shape::kIcmp   ? IPPROTO_ICMP
      : shape == Shape::kIgmp ? IPPROTO_IGMP
                              : IPPROTO_UDP);
  if (shape == Shape::kIcmp || shape == Shape::kIgmp) {
    put(frame, 40, 2, 0);  // Any word of the message may balance its sum.
    const std::size_t begin = kEthernetBytes + std::size_t{4} * (number_at(frame, 14, 1) & 15U);
    put(frame, 40, 2,
        rte_be_to_cpu_16(static_cast<std::uint16_t>(~rte_raw_cksum(&frame[begin], frame.size() - begin))));
  }
  if (shape != Shape::kFragment) return;
  put(frame, 18, 2, number_at(frame, 18, 2) & 1U);
  put(frame, 26, 4, kOwnAddress + 1);
}

class Queue {
 public:
  explicit Queue(Vouched vouched) : vouched_{vouched} {}

  void take(Bytes frame) {
    Arrival datagram;
    const std::optional<Frame> kind = parse_frame(frame, self_, vouched_, datagram);
    if (Arrival quick; plain_.read(frame, vouched_, quick) || plain_.read_any(frame, vouched_, quick)) {
      require(LateChecksum::intact(quick.message)
                  ? !kind && quick.message.data == datagram.message.data &&
                        quick.message.size == datagram.message.size && quick.sender == datagram.sender &&
                        quick.multicast == datagram.multicast
                  : kind == Frame::kBadChecksum);
    }
    if (!kind) {
      require(inside(datagram.message.bytes(), frame));
      reply_to(frame, datagram);
    } else if (kind == Frame::kPing) {
      const std::size_t bytes = answer_ping(frame, self_);
      require(bytes <= frame.size());
      frame.resize(bytes);
      check_ethernet(frame);
      require(self_.is_client(check_message(frame)));
    } else if (is_discovery(*kind)) {
      hear(frame, *kind);
    } else if (kind == Frame::kTruncated) {
      check_start(frame);
    } else if (kind == Frame::kFragment) {
      Held& held = held_.emplace_back(Held{std::move(frame)});
      const IpPacket ip = *read_ip(held.frame);
      const auto [packets, receipt, bytes] =
          table_.add({ip.source, ip.destination}, describe_fragment(ip), &held, now_);
      if (receipt == Receipt::kWhole) {
        join(packets);
      } else {
        Held& first = *static_cast<Held*>(packets.front());
        ++first.returns;
        require(packets.size() == 1 && !read_ip(first.frame)->is_later_fragment());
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

  /// An ICMP or ICMPv6 answer must be sound, and from an address of ours. Returns where it goes.
  [[nodiscard]] IpAddress check_message(const Bytes& answer) const {
    const std::optional<IpPacket> ip = read_ip(answer);
    require(ip && self_.has(ip->source) && ip->pseudo_header(ip->payload.size()).add(ip->payload).sound());
    return ip->destination;
  }

  void hear(const Bytes& frame, Frame kind) {
    Bytes answer(kLongestDiscoveryFrame);
    answer.resize(hear_discovery(frame, kind, self_, neighbourhood_, now_, answer.data()).answer_bytes);
    for (const std::size_t hop : {0U, 1U}) {
      if (const auto mac = neighbourhood_.next_hops.mac(hop)) require(self_.is_neighbour(*mac));
    }
    if (answer.empty()) return;
    const IpAddress to = kind == Frame::kArp ? read_ipv4(&answer[38]) : check_message(answer);
    if (to == kAllNodes) return require(read_ip(frame)->source.is_wildcard());
    check_ethernet(answer);
    require(self_.is_neighbour(to));
  }

  void reply_to(const Bytes& request, const Arrival& datagram) const {
    const IpAddress asked = read_ip(request)->destination;
    require(datagram.multicast == asked.is_multicast());
    if (datagram.multicast)
      return require(datagram.service_port == kGroupsPort && (asked == kGroup || asked == kGroup6));
    require(config_.network.lists(asked) && asked.same_family(datagram.sender.address));
    if (!self_.is_client(datagram.sender.address)) return;

    Bytes answer = request;
    answer.resize(std::max<std::size_t>(request.size(), kIpv6HeadersBytes + datagram.message.size) +
                  sizeof(framing::Header));
    const Send reply{.body = datagram.message.bytes()};
    const auto write = asked.is_v4() ? write_reply<Family::kIpv4> : write_reply<Family::kIpv6>;
    answer.resize(write(answer.data(), reply, ReplyStamp{reply}, self_.mac, false));
    check_ethernet(answer);

    config::Config far;
    far.network.addresses = {{datagram.sender.address, 32}};
    const Interface client{far, {far.network, read_mac(&request[6])}};
    Arrival heard;
    require(!parse_frame(answer, client, {}, heard));
    require(heard.sender.address == asked && heard.sender.port == datagram.service_port);
    require(heard.service_port == datagram.sender.port &&
            std::ranges::equal(heard.message.bytes(), datagram.message.bytes()));
  }

  void check_start(const Bytes& frame) const {
    Arrival start;
    if (const std::uint32_t whole = parse_start(frame, self_, start); whole > 0) {
      require(inside(start.message.bytes(), frame) && start.message.size < whole);
      reply_to(frame, start);
    }
  }

  void join(std::span<const FragmentTable::Packet> whole) const {
    if (whole.empty()) return;
    const Bytes& head = static_cast<Held*>(whole.front())->frame;
    const IpPacket first = *read_ip(head);
    Bytes segment;
    std::size_t covered = 0;
    for (void* packet : whole) {
      Held& held = *static_cast<Held*>(packet);
      ++held.returns;
      const IpPacket ip = *read_ip(held.frame);
      require(ip.source == first.source && ip.destination == first.destination);
      require(ip.fragment->id == first.fragment->id && ip.fragment->offset == covered);
      require(ip.fragment->last == (packet == whole.back()) && inside(ip.payload, held.frame));
      covered += ip.fragment->bytes.size();
      segment.insert(segment.end(), ip.payload.begin(), ip.payload.end());
    }
    require(whole.size() <= config::kMaxFragments && segment.size() <= kLongest);
    if (Arrival datagram; !parse_joined(first, segment, self_, datagram)) {
      require(inside(datagram.message.bytes(), segment));
      reply_to(head, datagram);
    }
  }

  config::Config config_ = own_config();
  Interface self_{config_, {config_.network, kOwnMac}};
  PlainFrameReader plain_{self_};
  Neighbourhood neighbourhood_{config_, false};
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
    give_shape(frame, static_cast<Shape>((options >> 3U) % static_cast<unsigned>(Shape::kCount)),
               (options & 4U) != 0);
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
