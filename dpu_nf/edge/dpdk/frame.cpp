#include "edge/dpdk/frame.hpp"

#include <netinet/icmp6.h>
#include <netinet/igmp.h>
#include <netinet/ip_icmp.h>

#include <string_view>

namespace margay::nf {
namespace {

/// The least that ICMP, ICMPv6 and IGMP have.
constexpr std::size_t kLeastMessageBytes = 8;

/// `segment` is a UDP header and the payload to hand over. False if it is no request.
bool describe(std::span<const std::byte> segment, const IpPacket& ip, const Interface& self,
              Arrival& arrival) {
  const std::uint16_t port = read16(&segment[2]);
  if (!self.serves(ip.destination, port)) return false;
  arrival = {.message = {arrival.message.handle, segment.data() + kUdpBytes,
                         static_cast<std::uint32_t>(segment.size() - kUdpBytes)},
             .sender = {ip.source, read16(segment.data())},
             .service_port = port,
             .multicast = ip.destination.is_multicast()};
  return true;
}

/// Zero means that the sender made none, which only IPv4 allows (RFC 8200, 8.1).
bool has_checksum(std::span<const std::byte> segment) { return read16(&segment[6]) != 0; }

std::optional<Frame> parse_udp(std::span<const std::byte> segment, const IpPacket& ip, const Interface& self,
                               bool vouched, Arrival& arrival) {
  if (segment.size() < kUdpBytes) return Frame::kMalformed;
  const std::size_t length = read16(&segment[4]);
  if (length < kUdpBytes || length > segment.size()) return Frame::kMalformed;
  segment = segment.first(length);
  const bool sound =
      has_checksum(segment) ? vouched || ip.pseudo_header(length).add(segment).sound() : ip.source.is_v4();
  if (!sound) return Frame::kBadChecksum;
  if (!describe(segment, ip, self, arrival)) return Frame::kNotForUs;
  return std::nullopt;
}

/// For ICMP, ICMPv6 and IGMP.
Frame parse_message(const IpPacket& ip, const Interface& self) {
  if (ip.payload.size() < kLeastMessageBytes) return Frame::kMalformed;
  if (!ip.pseudo_header(ip.payload.size()).add(ip.payload).sound()) return Frame::kBadChecksum;
  const std::uint8_t type = read8(ip.payload.data());
  if (ip.protocol == IPPROTO_IGMP)
    return type == IGMP_MEMBERSHIP_QUERY ? Frame::kGroupQuery : Frame::kNotForUs;

  const bool ipv6 = ip.protocol == IPPROTO_ICMPV6;
  if (ipv6 && type == MLD_LISTENER_QUERY) return Frame::kGroupQuery;
  if (ipv6 && (type == ND_NEIGHBOR_SOLICIT || type == ND_NEIGHBOR_ADVERT)) return Frame::kNeighbour;
  if (ip.destination.is_multicast()) return Frame::kNotForUs;
  if (type == (ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO) && self.is_client(ip.source)) return Frame::kPing;
  const bool too_big = ipv6 ? type == ICMP6_PACKET_TOO_BIG
                            : type == ICMP_DEST_UNREACH && read8(&ip.payload[1]) == ICMP_FRAG_NEEDED;
  return too_big ? Frame::kTooBig : Frame::kNotForUs;
}

/// Only what may become a request is worth a place in the table.
Frame parse_fragment(const IpPacket& ip, const Interface& self) {
  const bool ipv6 = !ip.source.is_v4();
  const bool may_be_udp =
      ip.protocol == IPPROTO_UDP || (ipv6 && ip.is_later_fragment() && is_extension_header(ip.protocol));
  if (!may_be_udp || !self.serves(ip.destination) || !self.is_client(ip.source)) return Frame::kNotForUs;
  const std::size_t bytes = ip.fragment->bytes.size();
  if (bytes == 0 || (!ip.fragment->last && bytes % 8 != 0)) return Frame::kMalformed;
  if (ip.is_later_fragment()) return Frame::kFragment;
  if (ip.payload.size() < kUdpBytes) return Frame::kMalformed;  // RFC 7112.
  return ipv6 && !has_checksum(ip.payload) ? Frame::kBadChecksum : Frame::kFragment;
}

bool header_is_sound(const IpPacket& ip) { return !ip.source.is_v4() || Sum{}.add(ip.header).sound(); }

std::optional<Frame> parse_ip(std::span<const std::byte> frame, const Interface& self, Vouched vouched,
                              Arrival& arrival) {
  const std::optional<IpPacket> packet = read_ip(frame);
  if (!packet) return Frame::kMalformed;
  const IpPacket& ip = *packet;
  const bool for_us = self.hears(read_mac(frame.data()), ip.destination);
  if (ip.cut_short) {
    if (frame.size() - kEthernetBytes <= self.network.mtu) return Frame::kMalformed;
    // No wire carried this: the port has joined fragments, and kept what fitted its buffer.
    return for_us ? Frame::kTruncated : Frame::kNotForUs;
  }
  if (!vouched.ip && !header_is_sound(ip)) return Frame::kBadChecksum;
  if (!for_us) return Frame::kNotForUs;
  if (ip.fragment) return parse_fragment(ip, self);
  if (ip.protocol == IPPROTO_UDP) return parse_udp(ip.payload, ip, self, vouched.udp, arrival);
  const bool is_message = ip.source.is_v4() ? ip.protocol == IPPROTO_ICMP || ip.protocol == IPPROTO_IGMP
                                            : ip.protocol == IPPROTO_ICMPV6;
  return is_message ? parse_message(ip, self) : Frame::kNotForUs;
}

std::uint32_t digest_of(std::span<const std::byte> bytes) {
  return static_cast<std::uint32_t>(
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

}  // namespace

std::optional<Frame> parse_frame(std::span<const std::byte> frame, const Interface& self, Vouched vouched,
                                 Arrival& arrival) {
  if (frame.size() < kEthernetBytes || !self.is_neighbour(read_mac(&frame[6]))) return Frame::kMalformed;
  const config::MacAddress to = read_mac(frame.data());
  const std::uint16_t type = read16(&frame[12]);
  if (type == kEtherTypeArp) return to == self.mac || to == kBroadcastMac ? Frame::kArp : Frame::kNotForUs;
  const bool to_a_group = to[0] % 2 != 0 && to != kBroadcastMac;
  if ((type == kEtherTypeIpv4 || type == kEtherTypeIpv6) && (to == self.mac || to_a_group))
    return parse_ip(frame, self, vouched, arrival);
  return Frame::kNotForUs;
}

Fragment describe_fragment(const IpPacket& packet) {
  const auto& [id, offset, last, contents] = *packet.fragment;
  const auto bytes = static_cast<unsigned>(contents.size());
  const unsigned whole = offset == 0 ? read16(&packet.payload[4]) : 0;
  return {.datagram = id,
          .begin = offset,
          .end = offset + bytes,
          .digest = digest_of(contents),
          .last = last,
          .expected = (whole + bytes - 1) / bytes};
}

std::uint32_t parse_start(std::span<const std::byte> frame, const Interface& self, Arrival& arrival) {
  const IpPacket ip = *read_ip(frame);
  if (ip.protocol != IPPROTO_UDP || ip.is_later_fragment() || ip.payload.size() < kUdpBytes ||
      !header_is_sound(ip)) {
    return 0;
  }
  const std::uint32_t length = read16(&ip.payload[4]);
  return length > ip.payload.size() && describe(ip.payload, ip, self, arrival) ? length - kUdpBytes : 0;
}

std::optional<Frame> parse_joined(const IpPacket& first, std::span<const std::byte> segment,
                                  const Interface& self, Arrival& arrival) {
  return parse_udp(segment, first, self, false, arrival);
}

}  // namespace margay::nf
