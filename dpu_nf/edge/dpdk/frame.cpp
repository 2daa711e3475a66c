#include "edge/dpdk/frame.hpp"

#include <rte_arp.h>
#include <rte_ether.h>
#include <rte_icmp.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include <algorithm>
#include <cstring>
#include <string_view>

#include "edge/client_policy.hpp"

namespace margay::nf {
namespace {

constexpr std::uint8_t kEchoRequest = 8;
constexpr config::MacAddress kBroadcast{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

// Headers are used in place, since copies of them stall on store forwarding. DPDK's types need two-byte
// alignment at most, and this file is built with -fno-strict-aliasing, as DPDK is.
template <class Header>
const Header& header_at(const std::byte* at) {
  return *reinterpret_cast<const Header*>(at);
}

bool same(const rte_ether_addr& address, const config::MacAddress& mac) {
  return std::memcmp(&address, mac.data(), mac.size()) == 0;
}

bool from_a_client(const rte_ipv4_hdr& ip, const Identity& self) {
  return ClientPolicy{self.network}.admits(IpAddress::v4(rte_be_to_cpu_32(ip.src_addr)));
}

/// `segment` is a UDP header and the payload to hand over.
void describe(std::span<const std::byte> segment, const rte_ipv4_hdr& ip, Arrival& arrival) {
  const auto& udp = header_at<rte_udp_hdr>(segment.data());
  arrival = {.message = {arrival.message.handle, segment.data() + kUdpBytes,
                         static_cast<std::uint32_t>(segment.size() - kUdpBytes)},
             .sender = {IpAddress::v4(rte_be_to_cpu_32(ip.src_addr)), rte_be_to_cpu_16(udp.src_port)},
             .service_port = rte_be_to_cpu_16(udp.dst_port)};
}

std::optional<Frame> parse_arp(std::span<const std::byte> packet, const Identity& self) {
  if (packet.size() < sizeof(rte_arp_hdr)) return Frame::kMalformed;
  const auto& arp = header_at<rte_arp_hdr>(packet.data());
  const bool asks_for_us =
      rte_be_to_cpu_16(arp.arp_hardware) == RTE_ARP_HRD_ETHER &&
      rte_be_to_cpu_16(arp.arp_protocol) == RTE_ETHER_TYPE_IPV4 && arp.arp_hlen == RTE_ETHER_ADDR_LEN &&
      arp.arp_plen == sizeof arp.arp_data.arp_tip && rte_be_to_cpu_16(arp.arp_opcode) == RTE_ARP_OP_REQUEST &&
      rte_be_to_cpu_32(arp.arp_data.arp_tip) == self.network.addresses.front().address.as_v4();
  // `network.allow` names clients, and a router that asks on their behalf need not be one.
  const bool answerable =
      ClientPolicy{self.network}.is_one_other_machine(IpAddress::v4(rte_be_to_cpu_32(arp.arp_data.arp_sip)));
  return asks_for_us && answerable ? Frame::kArp : Frame::kNotForUs;
}

std::optional<Frame> parse_icmp(std::span<const std::byte> message, const rte_ipv4_hdr& ip,
                                const Identity& self) {
  if (message.size() < sizeof(rte_icmp_hdr)) return Frame::kMalformed;
  if (!Sum{}.add(message).sound()) return Frame::kBadChecksum;
  const bool ping = header_at<rte_icmp_hdr>(message.data()).icmp_type == kEchoRequest;
  return ping && from_a_client(ip, self) ? Frame::kPing : Frame::kNotForUs;
}

std::optional<Frame> parse_udp(std::span<const std::byte> segment, const rte_ipv4_hdr& ip, bool vouched,
                               Arrival& arrival) {
  if (segment.size() < kUdpBytes) return Frame::kMalformed;
  const auto& udp = header_at<rte_udp_hdr>(segment.data());
  const std::size_t length = rte_be_to_cpu_16(udp.dgram_len);
  if (length < kUdpBytes || length > segment.size()) return Frame::kMalformed;
  // A zero checksum means that the sender made none.
  if (!vouched && udp.dgram_cksum != 0 &&
      !pseudo_header_sum(std::uint64_t{ip.src_addr} + ip.dst_addr, udp.dgram_len)
           .add(segment.first(length))
           .sound()) {
    return Frame::kBadChecksum;
  }
  describe(segment.first(length), ip, arrival);
  return std::nullopt;
}

/// Only what may become a request is worth a place in the table.
Frame parse_fragment(const rte_ipv4_hdr& ip, std::size_t bytes, const Identity& self) {
  if (ip.next_proto_id != IPPROTO_UDP || !from_a_client(ip, self)) return Frame::kNotForUs;
  const bool last = (rte_be_to_cpu_16(ip.fragment_offset) & RTE_IPV4_HDR_MF_FLAG) == 0;
  return bytes > 0 && (last || bytes % RTE_IPV4_HDR_OFFSET_UNITS == 0) ? Frame::kFragment : Frame::kMalformed;
}

/// For a packet that has fewer `bytes` than its header says. If even those exceed the MTU, no wire carried
/// it: the port has joined fragments, and kept what fitted its buffer.
Frame parse_short_packet(const rte_ipv4_hdr& ip, std::size_t bytes, const Identity& self) {
  if (bytes <= self.network.mtu) return Frame::kMalformed;
  return rte_be_to_cpu_32(ip.dst_addr) == self.network.addresses.front().address.as_v4() ? Frame::kTruncated
                                                                                         : Frame::kNotForUs;
}

std::optional<Frame> parse_ip(std::span<const std::byte> packet, const Identity& self, Vouched vouched,
                              Arrival& arrival) {
  if (packet.size() < kIpBytes) return Frame::kMalformed;
  const auto& ip = header_at<rte_ipv4_hdr>(packet.data());
  const std::size_t header_bytes = rte_ipv4_hdr_len(&ip);
  const std::size_t total_bytes = rte_be_to_cpu_16(ip.total_length);
  if (ip.version_ihl >> 4U != 4 || header_bytes < kIpBytes || total_bytes < header_bytes)
    return Frame::kMalformed;
  if (total_bytes > packet.size()) return parse_short_packet(ip, packet.size(), self);
  if (!vouched.ip && !Sum{}.add(packet.first(header_bytes)).sound()) {
    return Frame::kBadChecksum;
  }
  if (rte_be_to_cpu_32(ip.dst_addr) != self.network.addresses.front().address.as_v4())
    return Frame::kNotForUs;
  if ((rte_be_to_cpu_16(ip.fragment_offset) & (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)) != 0) {
    return parse_fragment(ip, total_bytes - header_bytes, self);
  }
  // What follows the packet is Ethernet padding.
  const auto payload = packet.subspan(header_bytes, total_bytes - header_bytes);
  if (ip.next_proto_id == IPPROTO_UDP) return parse_udp(payload, ip, vouched.udp, arrival);
  if (ip.next_proto_id == IPPROTO_ICMP) return parse_icmp(payload, ip, self);
  return Frame::kNotForUs;
}

std::uint32_t digest_of(std::span<const std::byte> bytes) {
  return static_cast<std::uint32_t>(
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

}  // namespace

std::optional<Frame> parse_frame(std::span<const std::byte> frame, const Identity& self, Vouched vouched,
                                 Arrival& arrival) {
  if (frame.size() < kEthernetBytes) return Frame::kMalformed;
  const auto& ethernet = header_at<rte_ether_hdr>(frame.data());
  // An answer to a group address would go to every station, and one to our own might come back.
  if (rte_is_multicast_ether_addr(&ethernet.src_addr) != 0 ||
      (same(ethernet.src_addr, self.mac) && !self.mac_is_shared))
    return Frame::kMalformed;
  const bool to_us = same(ethernet.dst_addr, self.mac);
  const std::uint16_t type = rte_be_to_cpu_16(ethernet.ether_type);
  const auto packet = frame.subspan(kEthernetBytes);
  if (type == RTE_ETHER_TYPE_IPV4 && to_us) return parse_ip(packet, self, vouched, arrival);
  if (type == RTE_ETHER_TYPE_ARP && (to_us || same(ethernet.dst_addr, kBroadcast)))
    return parse_arp(packet, self);
  return Frame::kNotForUs;
}

Fragment read_fragment(const std::byte* frame) {
  const auto& ip = header_at<rte_ipv4_hdr>(frame + kEthernetBytes);
  const unsigned header_bytes = rte_ipv4_hdr_len(&ip);
  const unsigned bytes = rte_be_to_cpu_16(ip.total_length) - header_bytes;
  const unsigned place = rte_be_to_cpu_16(ip.fragment_offset);
  const unsigned begin = (place & RTE_IPV4_HDR_OFFSET_MASK) * RTE_IPV4_HDR_OFFSET_UNITS;
  const std::byte* payload = frame + kEthernetBytes + header_bytes;
  // All fragments but the last have 8 bytes or more, so the first holds the UDP header.
  const unsigned whole = begin == 0 ? rte_be_to_cpu_16(header_at<rte_udp_hdr>(payload).dgram_len) : 0;
  return {.datagram = std::uint64_t{ip.src_addr} << 16U | ip.packet_id,
          .begin = begin,
          .end = begin + bytes,
          .digest = digest_of({payload, bytes}),
          .last = (place & RTE_IPV4_HDR_MF_FLAG) == 0,
          .expected = (whole + bytes - 1) / bytes};
}

std::uint32_t parse_start(std::span<const std::byte> frame, Arrival& arrival) {
  const auto& ip = header_at<rte_ipv4_hdr>(frame.data() + kEthernetBytes);
  const std::size_t header_bytes = rte_ipv4_hdr_len(&ip);
  const auto packet =
      frame.subspan(kEthernetBytes)
          .first(std::min<std::size_t>(rte_be_to_cpu_16(ip.total_length), frame.size() - kEthernetBytes));
  if (ip.next_proto_id != IPPROTO_UDP ||
      (rte_be_to_cpu_16(ip.fragment_offset) & RTE_IPV4_HDR_OFFSET_MASK) != 0 ||
      packet.size() < header_bytes + kUdpBytes || !Sum{}.add(packet.first(header_bytes)).sound()) {
    return 0;
  }
  const auto segment = packet.subspan(header_bytes);
  const std::uint32_t length = rte_be_to_cpu_16(header_at<rte_udp_hdr>(segment.data()).dgram_len);
  if (length <= segment.size()) return 0;
  describe(segment, ip, arrival);
  return length - kUdpBytes;
}

std::optional<Frame> parse_joined(const std::byte* frame, std::span<const std::byte> segment,
                                  Arrival& arrival) {
  return parse_udp(segment, header_at<rte_ipv4_hdr>(frame + kEthernetBytes), false, arrival);
}

}  // namespace margay::nf
