#include "net/frame.hpp"

#include <rte_arp.h>
#include <rte_ether.h>
#include <rte_icmp.h>
#include <rte_ip.h>
#include <rte_udp.h>

#include <bit>
#include <cstring>
#include <string_view>

#include "group/client_policy.hpp"

namespace margay::nf {
namespace {

constexpr std::uint16_t kSumOfSoundData = 0xFFFF;
constexpr std::uint8_t kEchoReply = 0;
constexpr std::uint8_t kEchoRequest = 8;
constexpr std::uint8_t kTimeToLive = 64;
constexpr config::MacAddress kBroadcast{0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

// Headers are used in place, since copies of them stall on store forwarding. DPDK's types need two-byte
// alignment at most, and this file is built with -fno-strict-aliasing, as DPDK is.
template <class Header>
const Header& header_at(const std::byte* at) {
  return *reinterpret_cast<const Header*>(at);
}

template <class Header>
Header& header_at(std::byte* at) {
  return *reinterpret_cast<Header*>(at);
}

bool same(const rte_ether_addr& address, const config::MacAddress& mac) {
  return std::memcmp(&address, mac.data(), mac.size()) == 0;
}

std::uint16_t fold(std::uint64_t sum) {
  const auto wide = static_cast<std::uint32_t>((sum + std::rotl(sum, 32)) >> 32U);
  return static_cast<std::uint16_t>((wide + std::rotl(wide, 16)) >> 16U);
}

/// DPDK's Internet checksum sum (RFC 1071), kept out of line: inlined behind the parser's many early
/// returns, GCC takes it for cold code and does not vectorise it.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#else
[[gnu::noinline]]
#endif
std::uint16_t
long_sum(const std::byte* data, std::size_t bytes) {
  return rte_raw_cksum(data, bytes);
}

/// The same sum. Short data does not repay the call and the vector loop's set-up.
[[gnu::always_inline]] inline std::uint16_t sum_of(const std::byte* data, std::size_t bytes) {
  if (bytes > 64) return long_sum(data, bytes);
  std::uint64_t sum = 0;
  const auto take = [&](auto word) {
    std::memcpy(&word, data, sizeof word);
    data += sizeof word;
    sum += word;
  };
  for (std::size_t i = 0; i < bytes / 4; ++i) take(std::uint32_t{});
  if ((bytes & 2U) != 0) take(std::uint16_t{});
  if ((bytes & 1U) != 0) take(std::uint8_t{});
  return fold(sum);
}

/// The sum of UDP's pseudo-header (RFC 768). DPDK's takes the length from the IP header, which may say more.
std::uint64_t pseudo_header_sum(const rte_ipv4_hdr& ip, rte_be16_t udp_length) {
  return std::uint64_t{ip.src_addr} + ip.dst_addr + rte_cpu_to_be_16(std::uint16_t{IPPROTO_UDP}) + udp_length;
}

std::uint16_t checksum_from(std::uint64_t sum) { return static_cast<std::uint16_t>(~fold(sum)); }

std::optional<Frame> parse_arp(std::span<const std::byte> packet, const Identity& self) {
  if (packet.size() < sizeof(rte_arp_hdr)) return Frame::kMalformed;
  const auto& arp = header_at<rte_arp_hdr>(packet.data());
  const bool asks_for_us =
      rte_be_to_cpu_16(arp.arp_hardware) == RTE_ARP_HRD_ETHER &&
      rte_be_to_cpu_16(arp.arp_protocol) == RTE_ETHER_TYPE_IPV4 && arp.arp_hlen == RTE_ETHER_ADDR_LEN &&
      arp.arp_plen == sizeof arp.arp_data.arp_tip && rte_be_to_cpu_16(arp.arp_opcode) == RTE_ARP_OP_REQUEST &&
      rte_be_to_cpu_32(arp.arp_data.arp_tip) == self.network.address.address;
  return asks_for_us && may_answer(self.network, rte_be_to_cpu_32(arp.arp_data.arp_sip)) ? Frame::kArp
                                                                                         : Frame::kNotForUs;
}

std::optional<Frame> parse_icmp(std::span<const std::byte> message, const rte_ipv4_hdr& ip,
                                const Identity& self) {
  if (message.size() < sizeof(rte_icmp_hdr)) return Frame::kMalformed;
  if (sum_of(message.data(), message.size()) != kSumOfSoundData) return Frame::kBadChecksum;
  const bool ping = header_at<rte_icmp_hdr>(message.data()).icmp_type == kEchoRequest;
  return ping && may_answer(self.network, rte_be_to_cpu_32(ip.src_addr)) ? Frame::kPing : Frame::kNotForUs;
}

[[gnu::always_inline]] inline std::optional<Frame> parse_udp(std::span<const std::byte> segment,
                                                             const rte_ipv4_hdr& ip, bool vouched,
                                                             Datagram& datagram) {
  if (segment.size() < kUdpBytes) return Frame::kMalformed;
  const auto& udp = header_at<rte_udp_hdr>(segment.data());
  const std::size_t length = rte_be_to_cpu_16(udp.dgram_len);
  if (length < kUdpBytes || length > segment.size()) return Frame::kMalformed;
  // A zero checksum means that the sender made none.
  if (!vouched && udp.dgram_cksum != 0 &&
      fold(pseudo_header_sum(ip, udp.dgram_len) + sum_of(segment.data(), length)) != kSumOfSoundData) {
    return Frame::kBadChecksum;
  }
  datagram.payload = segment.subspan(kUdpBytes, length - kUdpBytes);
  datagram.client = {rte_be_to_cpu_32(ip.src_addr), rte_be_to_cpu_16(udp.src_port)};
  datagram.service_port = rte_be_to_cpu_16(udp.dst_port);
  return std::nullopt;
}

/// Only what may become a request is worth a place in the table.
Frame parse_fragment(const rte_ipv4_hdr& ip, std::size_t bytes, const Identity& self) {
  if (ip.next_proto_id != IPPROTO_UDP || !may_answer(self.network, rte_be_to_cpu_32(ip.src_addr)))
    return Frame::kNotForUs;
  const bool last = (rte_be_to_cpu_16(ip.fragment_offset) & RTE_IPV4_HDR_MF_FLAG) == 0;
  return bytes > 0 && (last || bytes % RTE_IPV4_HDR_OFFSET_UNITS == 0) ? Frame::kFragment : Frame::kMalformed;
}

/// For a packet that has fewer `bytes` than its header says. If even those exceed the MTU, no wire carried
/// it: the port has joined fragments, and kept what fitted its buffer.
Frame parse_short_packet(const rte_ipv4_hdr& ip, std::size_t bytes, const Identity& self) {
  if (bytes <= self.network.mtu) return Frame::kMalformed;
  return rte_be_to_cpu_32(ip.dst_addr) == self.network.address.address ? Frame::kTruncated : Frame::kNotForUs;
}

std::optional<Frame> parse_ip(std::span<const std::byte> packet, const Identity& self, Vouched vouched,
                              Datagram& datagram) {
  if (packet.size() < kIpBytes) return Frame::kMalformed;
  const auto& ip = header_at<rte_ipv4_hdr>(packet.data());
  const std::size_t header_bytes = rte_ipv4_hdr_len(&ip);
  const std::size_t total_bytes = rte_be_to_cpu_16(ip.total_length);
  if (ip.version_ihl >> 4U != 4 || header_bytes < kIpBytes || total_bytes < header_bytes)
    return Frame::kMalformed;
  if (total_bytes > packet.size()) return parse_short_packet(ip, packet.size(), self);
  if (!vouched.ip && sum_of(packet.data(), header_bytes) != kSumOfSoundData) {
    return Frame::kBadChecksum;
  }
  if (rte_be_to_cpu_32(ip.dst_addr) != self.network.address.address) return Frame::kNotForUs;
  if ((rte_be_to_cpu_16(ip.fragment_offset) & (RTE_IPV4_HDR_MF_FLAG | RTE_IPV4_HDR_OFFSET_MASK)) != 0) {
    return parse_fragment(ip, total_bytes - header_bytes, self);
  }
  // What follows the packet is Ethernet padding.
  const auto payload = packet.subspan(header_bytes, total_bytes - header_bytes);
  if (ip.next_proto_id == IPPROTO_UDP) return parse_udp(payload, ip, vouched.udp, datagram);
  if (ip.next_proto_id == IPPROTO_ICMP) return parse_icmp(payload, ip, self);
  return Frame::kNotForUs;
}

void turn_ethernet_around(std::byte* frame, const Identity& self) {
  std::memcpy(frame, frame + RTE_ETHER_ADDR_LEN, RTE_ETHER_ADDR_LEN);
  std::memcpy(frame + RTE_ETHER_ADDR_LEN, self.mac.data(), RTE_ETHER_ADDR_LEN);
}

/// Makes a request's header that of its answer, with no options.
[[gnu::always_inline]] inline void turn_ip_around(rte_ipv4_hdr& ip, std::size_t payload_bytes,
                                                  bool with_checksum) {
  constexpr unsigned kDscpBits = 0xFC;
  const auto word = [](std::size_t value) -> std::uint16_t {
    return rte_cpu_to_be_16(static_cast<std::uint16_t>(value));
  };
  const std::uint32_t client = ip.src_addr;
  const std::uint32_t own = ip.dst_addr;
  const unsigned service_type = ip.type_of_service & kDscpBits;
  const std::uint16_t length = word(kIpBytes + payload_bytes);
  // Summed from the values, since reading the header back so soon would stall.
  const std::uint64_t sum = std::uint64_t{client} + own + word(RTE_IPV4_VHL_DEF << 8U | service_type) +
                            length + word(RTE_IPV4_HDR_DF_FLAG) + word(kTimeToLive << 8U | ip.next_proto_id);
  ip.version_ihl = RTE_IPV4_VHL_DEF;
  ip.type_of_service = static_cast<std::uint8_t>(service_type);
  ip.total_length = length;
  ip.packet_id = 0;  // A datagram that cannot be fragmented needs none (RFC 6864).
  ip.fragment_offset = word(RTE_IPV4_HDR_DF_FLAG);
  ip.time_to_live = kTimeToLive;
  ip.hdr_checksum = with_checksum ? checksum_from(sum) : 0;
  ip.src_addr = own;
  ip.dst_addr = client;
}

std::size_t answer_arp(std::byte* packet, const Identity& self) {
  auto& arp = header_at<rte_arp_hdr>(packet);
  arp.arp_opcode = rte_cpu_to_be_16(std::uint16_t{RTE_ARP_OP_REPLY});
  arp.arp_data.arp_tha = arp.arp_data.arp_sha;
  arp.arp_data.arp_tip = arp.arp_data.arp_sip;
  std::memcpy(&arp.arp_data.arp_sha, self.mac.data(), self.mac.size());
  arp.arp_data.arp_sip = rte_cpu_to_be_32(self.network.address.address);
  return sizeof arp;
}

std::size_t answer_ping(std::byte* packet) {
  auto& ip = header_at<rte_ipv4_hdr>(packet);
  const std::size_t bytes = rte_be_to_cpu_16(ip.total_length) - std::size_t{rte_ipv4_hdr_len(&ip)};
  std::byte* message = packet + kIpBytes;
  std::memmove(message, packet + rte_ipv4_hdr_len(&ip), bytes);
  turn_ip_around(ip, bytes, true);

  auto& icmp = header_at<rte_icmp_hdr>(message);
  icmp.icmp_type = kEchoReply;
  icmp.icmp_cksum = 0;
  icmp.icmp_cksum = checksum_from(sum_of(message, bytes));
  return kIpBytes + bytes;
}

/// All of a reply but its body, whose offset it returns.
[[gnu::always_inline]] inline std::size_t turn_udp_around(std::byte* frame, const Reply& reply,
                                                          const Identity& self, bool offload) {
  auto& ip = header_at<rte_ipv4_hdr>(frame + kEthernetBytes);
  const auto& request = header_at<rte_udp_hdr>(frame + kEthernetBytes + rte_ipv4_hdr_len(&ip));
  const rte_be16_t client_port = request.src_port;
  const rte_be16_t service_port = request.dst_port;
  const std::size_t payload_bytes = reply.header_bytes + reply.body.size();
  const rte_be16_t length = rte_cpu_to_be_16(static_cast<std::uint16_t>(kUdpBytes + payload_bytes));

  // All of the header, for a copy of fixed size; the body covers the rest.
  std::memcpy(frame + kHeadersBytes, reply.header.data(), reply.header.size());

  std::uint16_t checksum = fold(pseudo_header_sum(ip, length));
  if (!offload) {
    // From the sources, since reading the copy back would stall. A framing's header has an even length.
    checksum = checksum_from(std::uint64_t{checksum} + client_port + service_port + length +
                             sum_of(reply.header.data(), reply.header_bytes) +
                             sum_of(reply.body.data(), reply.body.size()));
    // Zero would say that there is no checksum, so it is sent as all ones (RFC 768).
    if (checksum == 0) checksum = kSumOfSoundData;
  }
  turn_ethernet_around(frame, self);
  turn_ip_around(ip, kUdpBytes + payload_bytes, !offload);
  header_at<rte_udp_hdr>(frame + kEthernetBytes + kIpBytes) = {service_port, client_port, length, checksum};
  return kHeadersBytes + reply.header_bytes;
}

std::uint32_t digest_of(std::span<const std::byte> bytes) {
  return static_cast<std::uint32_t>(
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(bytes.data()), bytes.size()}));
}

}  // namespace

std::optional<Frame> parse_frame(std::span<const std::byte> frame, const Identity& self, Vouched vouched,
                                 Datagram& datagram) {
  if (frame.size() < kEthernetBytes) return Frame::kMalformed;
  const auto& ethernet = header_at<rte_ether_hdr>(frame.data());
  // An answer to a group address would go to every station, and one to our own might come back.
  if (rte_is_multicast_ether_addr(&ethernet.src_addr) != 0 ||
      (same(ethernet.src_addr, self.mac) && !self.mac_is_shared))
    return Frame::kMalformed;
  const bool to_us = same(ethernet.dst_addr, self.mac);
  const std::uint16_t type = rte_be_to_cpu_16(ethernet.ether_type);
  const auto packet = frame.subspan(kEthernetBytes);
  if (type == RTE_ETHER_TYPE_IPV4 && to_us) return parse_ip(packet, self, vouched, datagram);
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
  return {.datagram = std::uint64_t{ip.src_addr} << 16U | ip.packet_id,
          .begin = begin,
          .end = begin + bytes,
          .digest = digest_of({frame + kEthernetBytes + header_bytes, bytes}),
          .last = (place & RTE_IPV4_HDR_MF_FLAG) == 0};
}

std::optional<Frame> parse_joined(const std::byte* frame, std::span<const std::byte> segment,
                                  Datagram& datagram) {
  return parse_udp(segment, header_at<rte_ipv4_hdr>(frame + kEthernetBytes), false, datagram);
}

std::size_t answer_frame(std::span<std::byte> frame, Frame kind, const Identity& self) {
  turn_ethernet_around(frame.data(), self);
  std::byte* packet = frame.data() + kEthernetBytes;
  return kEthernetBytes + (kind == Frame::kArp ? answer_arp(packet, self) : answer_ping(packet));
}

std::size_t write_reply(std::byte* frame, const Reply& reply, const Identity& self, bool offload) {
  const std::size_t header_bytes = turn_udp_around(frame, reply, self, offload);
  if (!reply.body.empty()) std::memcpy(frame + header_bytes, reply.body.data(), reply.body.size());
  return header_bytes + reply.body.size();
}

std::size_t write_reply_headers(std::byte* frame, const Reply& reply, const Identity& self,
                                std::uint16_t ip_id) {
  // No port sums a datagram over several frames.
  const std::size_t header_bytes = turn_udp_around(frame, reply, self, false);
  auto& ip = header_at<rte_ipv4_hdr>(frame + kEthernetBytes);
  ip.packet_id = rte_cpu_to_be_16(ip_id);
  ip.fragment_offset = 0;
  ip.hdr_checksum = 0;
  return header_bytes;
}

}  // namespace margay::nf
