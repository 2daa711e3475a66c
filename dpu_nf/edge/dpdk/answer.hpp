#pragma once

#include "edge/dpdk/frame.hpp"

/// Writes each answer over the frame that asked for it, and so from the address that was asked.
namespace margay::nf {

inline void turn_ethernet_around(std::byte* frame, const Identity& self) {
  store(frame, load<std::uint64_t>(frame + self.mac.size()));  // Our address covers its last two bytes.
  std::memcpy(frame + self.mac.size(), self.mac.data(), self.mac.size());
}

/// Makes a request's header that of its answer, with no options. It is built and summed as three words, since
/// reading single fields back so soon would stall.
[[gnu::always_inline]] inline void turn_ip_around(std::byte* ip, std::uint8_t protocol,
                                                  std::size_t payload_bytes, bool with_checksum) {
  constexpr std::uint64_t kIpv4WithNoOptions = 0x45;
  constexpr std::uint64_t kDscpBits = 0xFC00;
  // A datagram that cannot be fragmented needs no id (RFC 6864).
  constexpr std::uint64_t kDontFragment = std::uint64_t{0x40} << 48U;
  const std::uint64_t length = htobe16(static_cast<std::uint16_t>(kIpBytes + payload_bytes));
  const std::uint64_t first =
      kIpv4WithNoOptions | (load<std::uint16_t>(ip) & kDscpBits) | length << 16U | kDontFragment;
  const std::uint32_t second = kHopLimit | std::uint32_t{protocol} << 8U;
  const std::uint64_t addresses = std::rotl(load<std::uint64_t>(ip + 12), 32);
  const std::uint32_t checksum = with_checksum ? Sum{first + second}.add(addresses).checksum() : 0;
  store(ip, first);
  store(ip + 8, second | checksum << 16U);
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

/// Returns the length of the headers, the framing's included.
template <Family kFamily, Body kBody>
[[gnu::always_inline]] inline std::size_t turn_udp_around(std::byte* frame, const Send& reply,
                                                          const Identity& self) {
  constexpr std::size_t kUdpEnd = kEthernetBytes + kIpBytesOf<kFamily> + kUdpBytes;
  std::byte* ip = frame + kEthernetBytes;
  const std::span<const std::byte> body = reply.body;
  const std::size_t headers_bytes = kUdpEnd + reply.header_bytes;
  const std::size_t udp_bytes = kUdpBytes + reply.header_bytes + body.size();
  const std::uint16_t length = htobe16(static_cast<std::uint16_t>(udp_bytes));
  auto ports = load<std::uint32_t>(ip + kIpBytesOf<kFamily>);
  Sum sum;
  if constexpr (kFamily == Family::kIpv4) {
    if (ip_header_bytes(ip) != kIpBytes) [[unlikely]]
      ports = load<std::uint32_t>(ip + ip_header_bytes(ip));
    sum = pseudo_header_sum(load<std::uint64_t>(ip + 12), length);
    turn_ethernet_around(frame, self);
    turn_ip_around(ip, IPPROTO_UDP, udp_bytes, kBody != Body::kCopied);
  } else {
    if (read8(ip + 6) != IPPROTO_UDP) [[unlikely]]
      ports = load<std::uint32_t>(ip + ipv6_payload_offset(ip));
    sum = pseudo_header_sum(ip, IPPROTO_UDP, length);
    turn_ethernet_around(frame, self);
    turn_ipv6_around(ip, IPPROTO_UDP, udp_bytes);
  }
  const std::uint64_t udp = std::rotl(ports, 16) | std::uint64_t{length} << 32U;

  // All of the framing's header, which ends in zeros; the body covers the rest.
  if (reply.header_bytes > 0) {
    std::memcpy(frame + kUdpEnd, reply.header.data(), reply.header.size());
    if constexpr (kBody != Body::kCopied)
      sum.add(load<std::uint64_t>(reply.header.data())).add(load<std::uint64_t>(&reply.header[8]));
  }
  std::uint64_t checksum = 0;
  if constexpr (kBody == Body::kCopied) {
    if (!body.empty()) std::memcpy(frame + headers_bytes, body.data(), body.size());
    checksum = sum.folded();
  } else {
    kBody == Body::kSummed ? sum.add(body) : sum.add_and_copy(body, frame + headers_bytes);
    checksum = sum.add(udp).checksum();
    if (checksum == 0) checksum = 0xFFFF;  // Zero would say that there is none (RFC 768).
  }
  store(ip + kIpBytesOf<kFamily>, udp | checksum << 48U);
  return headers_bytes;
}

/// Turns a frame that parsed as kPing into its answer, in place. Returns the answer's length.
std::size_t answer_ping(std::span<std::byte> frame, const Identity& self);

/// Turns a frame that parsed as a datagram of that family into `reply`, in place. Returns the reply's length,
/// for which the buffer must have room. With `offload`, the checksums are left as a DPDK port wants them.
template <Family kFamily>
[[gnu::always_inline]] inline std::size_t write_reply(std::byte* frame, const Send& reply,
                                                      const Identity& self, bool offload) {
  return reply.body.size() + (offload ? turn_udp_around<kFamily, Body::kCopied>(frame, reply, self)
                                      : turn_udp_around<kFamily, Body::kCopiedAndSummed>(frame, reply, self));
}

/// The same for a reply that is to be fragmented, but leaves out the body. Returns the length of the headers,
/// the framing's included.
std::size_t write_reply_headers(std::byte* frame, const Send& reply, const Identity& self);

}  // namespace margay::nf
