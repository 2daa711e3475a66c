#pragma once

#include "edge/dpdk/frame.hpp"

/// Writes each answer over the frame that asked for it, and so from the address that was asked.
namespace margay::nf {

inline constexpr std::uint64_t kIpv4WithNoOptions = 0x45;

/// Our MAC address, in the lower bytes of a word.
struct OwnMac {
  OwnMac(const config::MacAddress& mac) { std::memcpy(&word, mac.data(), mac.size()); }

  std::uint64_t word = 0;
};

[[gnu::always_inline]] inline void turn_ethernet_around(std::byte* frame, OwnMac own,
                                                        std::uint16_t ether_type) {
  constexpr std::size_t kSourceAt = sizeof(config::MacAddress);
  store(frame, load<std::uint64_t>(frame + kSourceAt));  // Our address covers its last two bytes.
  store(frame + kSourceAt, own.word | std::uint64_t{htobe16(ether_type)} << 48U);
}

/// The part of an answer's IPv4 header that its request has no say in.
struct IpStamp {
  [[gnu::always_inline]] IpStamp(std::uint8_t protocol, std::size_t payload_bytes)
      : first{kIpv4WithNoOptions |
              std::uint64_t{htobe16(static_cast<std::uint16_t>(kIpBytes + payload_bytes))} << 16U |
              kDontFragment},
        hops_and_protocol{static_cast<std::uint16_t>(kHopLimit | protocol << 8U)},
        sum{first + hops_and_protocol} {}

  /// A datagram that cannot be fragmented needs no id (RFC 6864).
  static constexpr std::uint64_t kDontFragment = std::uint64_t{0x40} << 48U;

  std::uint64_t first;
  std::uint16_t hops_and_protocol;
  std::uint64_t sum;
};

/// Makes a request's header that of its answer, with no options. It is summed from what is stored, since
/// reading single fields back so soon would stall.
[[gnu::always_inline]] inline void turn_ip_around(std::byte* ip, const IpStamp& stamp, bool with_checksum) {
  constexpr std::uint64_t kDscpBits = 0xFC00;
  const std::uint64_t dscp = load<std::uint32_t>(ip) & kDscpBits;
  const std::uint64_t addresses = std::rotl(load<std::uint64_t>(ip + 12), 32);
  store(ip, stamp.first | dscp);
  constexpr std::uint32_t kChecksumBits = 0xFFFF'0000;
  const std::uint32_t sum =
      with_checksum ? Sum{stamp.sum + dscp}.add(addresses).folded_upwards() : kChecksumBits;
  store(ip + 8, (sum & kChecksumBits) ^ (kChecksumBits | stamp.hops_and_protocol));
  store(ip + 12, addresses);
}

/// The same over IPv6, with no extension headers and no flow label.
[[gnu::always_inline]] inline void turn_ipv6_around(std::byte* ip, std::uint8_t protocol,
                                                    std::size_t payload_bytes) {
  constexpr std::uint64_t kVersionAndDscpBits = 0xC0FF;
  const std::uint64_t length = htobe16(static_cast<std::uint16_t>(payload_bytes));
  store(ip, (load<std::uint16_t>(ip) & kVersionAndDscpBits) | length << 32U | std::uint64_t{protocol} << 48U |
                std::uint64_t{kHopLimit} << 56U);
  const auto source = load<Vector128>(ip + 8);
  store(ip + 8, load<Vector128>(ip + 24));
  store(ip + 24, source);
}

enum class Family : std::uint8_t { kIpv4, kIpv6 };
enum class Body : std::uint8_t { kCopied, kCopiedAndSummed, kSummed };

template <Family kFamily>
inline constexpr unsigned kIpBytesOf = kFamily == Family::kIpv4 ? kIpBytes : kIpv6Bytes;

/// What follows from a reply's lengths alone, and so serves for a run of replies.
struct ReplyStamp {
  [[gnu::always_inline]] explicit ReplyStamp(const Send& reply)
      : header_bytes{reply.header_bytes},
        body_bytes{reply.body.size()},
        udp_bytes{kUdpBytes + header_bytes + body_bytes},
        udp_length{htobe16(static_cast<std::uint16_t>(udp_bytes))},
        udp_sum{(IPPROTO_UDP << 8U) + std::uint64_t{udp_length}},
        ip{IPPROTO_UDP, udp_bytes} {}

  [[nodiscard]] bool suits(const Send& reply) const {
    return reply.body.size() == body_bytes && reply.header_bytes == header_bytes;
  }

  std::uint32_t header_bytes;
  std::size_t body_bytes;
  std::size_t udp_bytes;
  std::uint16_t udp_length;  ///< In network order.
  std::uint64_t udp_sum;     ///< Of the pseudo-header, but for its addresses.
  IpStamp ip;
};

template <Family kFamily, Body kBody>
[[gnu::always_inline]] inline void turn_udp_around(std::byte* frame, const Send& reply,
                                                   const ReplyStamp& stamp, OwnMac own) {
  std::byte* const ip = frame + kEthernetBytes;
  std::byte* const udp = ip + kIpBytesOf<kFamily>;
  auto ports = load<std::uint32_t>(udp);
  // A checksum of zero would say that there is none (RFC 768). Negating a sum that is one too large gives the
  // checksum, but 0xFFFF in place of zero.
  constexpr unsigned kExcess = kBody == Body::kCopied ? 0 : 1;
  Sum sum;
  if constexpr (kFamily == Family::kIpv4) {
    if ((load<std::uint32_t>(ip) & 0xFFU) != kIpv4WithNoOptions) [[unlikely]]
      ports = load<std::uint32_t>(ip + ip_header_bytes(ip));
    sum = Sum{stamp.udp_sum + kExcess}.add(load<std::uint64_t>(ip + 12));
    turn_ip_around(ip, stamp.ip, kBody != Body::kCopied);
  } else {
    if (read8(ip + 6) != IPPROTO_UDP) [[unlikely]]
      ports = load<std::uint32_t>(ip + ipv6_payload_offset(ip));
    sum = pseudo_header_sum(ip, IPPROTO_UDP, stamp.udp_length).add(std::uint64_t{kExcess});
    turn_ipv6_around(ip, IPPROTO_UDP, stamp.udp_bytes);
  }
  turn_ethernet_around(frame, own, kFamily == Family::kIpv4 ? kEtherTypeIpv4 : kEtherTypeIpv6);
  const std::uint64_t udp_header = std::rotl(ports, 16) | std::uint64_t{stamp.udp_length} << 32U;
  store(udp, udp_header);
  if constexpr (kBody != Body::kCopied) sum.add(udp_header);

  // All of the framing's header, which ends in zeros; the body covers the rest.
  if (stamp.header_bytes > 0) {
    std::memcpy(udp + kUdpBytes, reply.header.data(), reply.header.size());
    if constexpr (kBody != Body::kCopied)
      sum.add(load<std::uint64_t>(reply.header.data())).add(load<std::uint64_t>(&reply.header[8]));
  }
  const std::span<const std::byte> body{reply.body.data(), stamp.body_bytes};
  std::byte* const body_place = udp + kUdpBytes + stamp.header_bytes;
  if constexpr (kBody == Body::kCopied) {
    if (!body.empty()) std::memcpy(body_place, body.data(), body.size());
    store(udp + 6, sum.folded());
  } else {
    kBody == Body::kSummed ? sum.add(body) : sum.add_and_copy(body, body_place);
    store(udp + 6, static_cast<std::uint16_t>(-sum.folded()));
  }
}

/// Turns a frame that parsed as kPing into its answer, in place. Returns the answer's length.
std::size_t answer_ping(std::span<std::byte> frame, const Identity& self);

/// Turns a frame that parsed as a datagram of that family into `reply`, in place. Returns the reply's length,
/// for which the buffer must have room. With `offload`, the checksums are left as a DPDK port wants them.
template <Family kFamily>
[[gnu::always_inline]] inline std::size_t write_reply(std::byte* frame, const Send& reply,
                                                      const ReplyStamp& stamp, OwnMac own, bool offload) {
  offload ? turn_udp_around<kFamily, Body::kCopied>(frame, reply, stamp, own)
          : turn_udp_around<kFamily, Body::kCopiedAndSummed>(frame, reply, stamp, own);
  return kEthernetBytes + kIpBytesOf<kFamily> + stamp.udp_bytes;
}

/// The same for a reply that is to be fragmented, but leaves out the body. Returns the length of the headers,
/// the framing's included.
std::size_t write_reply_headers(std::byte* frame, const Send& reply, const Identity& self);

}  // namespace margay::nf
