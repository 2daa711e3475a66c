#include "edge/dpdk/ip_packet.hpp"

namespace margay::nf {
namespace {

constexpr std::size_t kLeastExtensionBytes = 8;

enum class Step : std::uint8_t { kOn, kDiscard, kMalformed };

std::optional<IpPacket> read_ipv4_packet(std::span<const std::byte> bytes) {
  if (bytes.size() < kIpBytes) return std::nullopt;
  const std::byte* ip = bytes.data();
  const std::size_t header_bytes = ip_header_bytes(ip);
  const std::size_t total_bytes = read16(ip + 2);
  const std::size_t present = std::min(total_bytes, bytes.size());
  if (read8(ip) >> 4U != 4 || header_bytes < kIpBytes || present < header_bytes) return std::nullopt;

  IpPacket packet;
  packet.header = bytes.first(header_bytes);
  packet.source = read_ipv4(ip + 12);
  packet.destination = read_ipv4(ip + 16);
  packet.protocol = read8(ip + 9);
  packet.hop_limit = read8(ip + 8);
  packet.cut_short = present < total_bytes;
  packet.payload = bytes.subspan(header_bytes, present - header_bytes);
  const std::uint32_t offset = (read16(ip + 6) & 0x1FFFU) * 8;
  const bool more = (read16(ip + 6) & 0x2000U) != 0;
  if (offset > 0 || more) packet.fragment = {read16(ip + 4), offset, !more, packet.payload};
  return packet;
}

std::size_t extension_bytes(std::uint8_t type, const std::byte* header) {
  return type == IPPROTO_FRAGMENT ? kIpv6FragmentBytes : kLeastExtensionBytes * (1U + read8(header + 1));
}

/// RFC 8200, 4.2.
Step read_ipv6_options(std::span<const std::byte> options, IpPacket& packet) {
  constexpr std::uint8_t kOneBytePad = 0;
  constexpr std::uint8_t kRouterAlert = 5;
  while (!options.empty()) {
    const std::uint8_t type = read8(options.data());
    std::size_t bytes = 1;
    if (type != kOneBytePad) {
      if (options.size() < 2) return Step::kMalformed;
      bytes = 2U + read8(&options[1]);
      if (bytes > options.size()) return Step::kMalformed;
    }
    // The top two bits say what a node that does not know the option must do.
    if (type >> 6U != 0) return Step::kDiscard;
    if (type == kRouterAlert && packet.protocol == IPPROTO_HOPOPTS) packet.router_alert = true;
    options = options.subspan(bytes);
  }
  return Step::kOn;
}

/// `header` is of the type `packet.protocol`, and begins `packet.payload`.
Step read_extension(std::span<const std::byte> header, IpPacket& packet) {
  // A packet with segments left is on its way to another node (RFC 8200, 4.4).
  if (packet.protocol == IPPROTO_ROUTING) return read8(&header[3]) == 0 ? Step::kOn : Step::kDiscard;
  if (packet.protocol == IPPROTO_FRAGMENT) {
    if (std::exchange(packet.has_fragment_header, true)) return Step::kMalformed;
    const std::uint32_t offset = read16(&header[2]) & 0xFFF8U;
    const bool more = (read16(&header[2]) & 1U) != 0;
    if (offset > 0 || more)
      packet.fragment = {read32(&header[4]), offset, !more, packet.payload.subspan(header.size())};
    return Step::kOn;
  }
  const bool comes_first = header.data() == packet.header.data() + kIpv6Bytes;
  if (packet.protocol == IPPROTO_HOPOPTS && !comes_first) return Step::kMalformed;
  return read_ipv6_options(header.subspan(2), packet);
}

std::optional<IpPacket> read_ipv6_packet(std::span<const std::byte> bytes) {
  const std::byte* ip = bytes.data();
  if (bytes.size() < kIpv6Bytes || read8(ip) >> 4U != 6 || kIpv6Bytes + read16(ip + 4) > bytes.size())
    return std::nullopt;

  IpPacket packet;
  packet.header = bytes.first(kIpv6Bytes);
  packet.source = IpAddress::from_bytes(ip + 8);
  packet.destination = IpAddress::from_bytes(ip + 24);
  // A mapped address would pass for an IPv4 one, with `network.allow` too.
  if (packet.source.is_v4() || packet.destination.is_v4()) return std::nullopt;
  packet.protocol = read8(ip + 6);
  packet.hop_limit = read8(ip + 7);
  packet.payload = bytes.subspan(kIpv6Bytes, read16(ip + 4));

  // A first fragment too must hold all of its extension headers (RFC 7112).
  while (is_extension_header(packet.protocol) && !packet.is_later_fragment()) {
    if (packet.payload.size() < kLeastExtensionBytes) return std::nullopt;
    const std::size_t header_bytes = extension_bytes(packet.protocol, packet.payload.data());
    if (header_bytes > packet.payload.size()) return std::nullopt;
    const Step step = read_extension(packet.payload.first(header_bytes), packet);
    if (step == Step::kMalformed) return std::nullopt;
    if (step == Step::kDiscard) break;
    packet.protocol = read8(packet.payload.data());
    packet.payload = packet.payload.subspan(header_bytes);
  }
  return packet;
}

}  // namespace

Sum IpPacket::pseudo_header(std::size_t bytes) const {
  const std::uint16_t length = htobe16(static_cast<std::uint16_t>(bytes));
  if (!source.is_v4()) return pseudo_header_sum(header.data(), protocol, length);
  return protocol == IPPROTO_UDP ? pseudo_header_sum(load<std::uint64_t>(&header[12]), length) : Sum{};
}

std::optional<IpPacket> read_ip(std::span<const std::byte> frame) {
  const auto bytes = frame.subspan(kEthernetBytes);
  return holds_ipv6(frame.data()) ? read_ipv6_packet(bytes) : read_ipv4_packet(bytes);
}

std::size_t ipv6_payload_offset(const std::byte* ipv6) {
  std::size_t offset = kIpv6Bytes;
  for (std::uint8_t type = read8(ipv6 + 6); is_extension_header(type);) {
    const std::byte* header = ipv6 + offset;
    offset += extension_bytes(std::exchange(type, read8(header)), header);
  }
  return offset;
}

}  // namespace margay::nf
