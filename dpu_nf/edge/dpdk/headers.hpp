#pragma once

#include <netinet/in.h>

#include "config/config.hpp"
#include "edge/dpdk/checksum.hpp"

/// The sizes and the fields of Ethernet, IP and UDP that both readers and writers need.
namespace margay::nf {

inline constexpr unsigned kEthernetBytes = 14;
inline constexpr unsigned kIpBytes = 20;
inline constexpr unsigned kIpv6Bytes = 40;
inline constexpr unsigned kIpv6FragmentBytes = 8;
inline constexpr unsigned kUdpBytes = 8;
inline constexpr unsigned kHeadersBytes = kEthernetBytes + kIpBytes + kUdpBytes;
inline constexpr unsigned kIpv6HeadersBytes = kEthernetBytes + kIpv6Bytes + kUdpBytes;
/// Of an 802.1Q tag. The others are its priority.
inline constexpr std::uint16_t kVlanIdBits = 0x0FFF;
inline constexpr std::uint8_t kHopLimit = 64;

inline constexpr std::uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr std::uint16_t kEtherTypeArp = 0x0806;
inline constexpr std::uint16_t kEtherTypeIpv6 = 0x86DD;
inline constexpr config::MacAddress kBroadcastMac{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

// Fields in network order.
inline std::uint8_t read8(const std::byte* at) { return std::to_integer<std::uint8_t>(*at); }
inline std::uint16_t read16(const std::byte* at) { return be16toh(load<std::uint16_t>(at)); }
inline std::uint32_t read32(const std::byte* at) { return be32toh(load<std::uint32_t>(at)); }
inline IpAddress read_ipv4(const std::byte* at) { return IpAddress::v4(read32(at)); }
inline config::MacAddress read_mac(const std::byte* at) { return load<config::MacAddress>(at); }
inline void write16(std::byte* at, std::size_t value) {
  store(at, htobe16(static_cast<std::uint16_t>(value)));
}

inline bool holds_ipv6(const std::byte* frame) { return read16(frame + 12) == kEtherTypeIpv6; }
inline std::size_t ip_header_bytes(const std::byte* ipv4) { return 4 * (std::size_t{read8(ipv4)} & 0x0FU); }

/// Of UDP's pseudo-header (RFC 768), from words in network order.
inline Sum pseudo_header_sum(std::uint64_t addresses, std::uint16_t udp_length) {
  constexpr std::uint64_t kUdp = 17U << 8U;
  return Sum{kUdp + udp_length}.add(addresses);
}

/// The same for what follows an IPv6 header (RFC 8200, 8.1), whose `length` is in network order.
inline Sum pseudo_header_sum(const std::byte* ipv6, std::uint8_t protocol, std::uint16_t length) {
  Sum sum{(std::uint64_t{protocol} << 8U) + length};
  for (std::size_t at = 8; at < kIpv6Bytes; at += 8) sum.add(load<std::uint64_t>(ipv6 + at));
  return sum;
}

}  // namespace margay::nf
