#include "net/answer.hpp"

#include <rte_arp.h>
#include <rte_icmp.h>
#include <rte_ip.h>

namespace margay::nf {
namespace {

constexpr std::uint8_t kEchoReply = 0;

std::size_t ip_header_bytes(const std::byte* ip) { return 4 * (std::to_integer<std::size_t>(ip[0]) & 0x0FU); }

void turn_ethernet_around(std::byte* frame, const Identity& self) {
  std::memcpy(frame, frame + RTE_ETHER_ADDR_LEN, RTE_ETHER_ADDR_LEN);
  std::memcpy(frame + RTE_ETHER_ADDR_LEN, self.mac.data(), RTE_ETHER_ADDR_LEN);
}

/// Makes a request's header that of its answer, with no options. It is built and summed as three words, since
/// reading single fields back so soon would stall.
[[gnu::always_inline]] inline void turn_ip_around(std::byte* ip, std::uint8_t protocol,
                                                  std::size_t payload_bytes, bool with_checksum) {
  constexpr std::uint64_t kDscpBits = 0xFC00;
  constexpr std::uint32_t kTimeToLive = 64;
  // A datagram that cannot be fragmented needs no id (RFC 6864).
  constexpr std::uint64_t kDontFragment = std::uint64_t{RTE_IPV4_HDR_DF_FLAG >> 8U} << 48U;
  const std::uint64_t length = rte_cpu_to_be_16(static_cast<std::uint16_t>(kIpBytes + payload_bytes));
  const std::uint64_t first =
      RTE_IPV4_VHL_DEF | (load<std::uint16_t>(ip) & kDscpBits) | length << 16U | kDontFragment;
  const std::uint32_t second = kTimeToLive | std::uint32_t{protocol} << 8U;
  const std::uint64_t addresses = std::rotl(load<std::uint64_t>(ip + 12), 32);
  const std::uint32_t checksum = with_checksum ? Sum{}.add(first + second).add(addresses).checksum() : 0;
  store(ip, first);
  store(ip + 8, second | checksum << 16U);
  store(ip + 12, addresses);
}

std::size_t answer_arp(std::byte* packet, const Identity& self) {
  auto& arp = *reinterpret_cast<rte_arp_hdr*>(packet);
  arp.arp_opcode = rte_cpu_to_be_16(std::uint16_t{RTE_ARP_OP_REPLY});
  arp.arp_data.arp_tha = arp.arp_data.arp_sha;
  arp.arp_data.arp_tip = arp.arp_data.arp_sip;
  std::memcpy(&arp.arp_data.arp_sha, self.mac.data(), self.mac.size());
  arp.arp_data.arp_sip = rte_cpu_to_be_32(self.network.address.address);
  return sizeof arp;
}

std::size_t answer_ping(std::byte* ip) {
  const std::size_t bytes =
      rte_be_to_cpu_16(reinterpret_cast<rte_ipv4_hdr*>(ip)->total_length) - ip_header_bytes(ip);
  std::byte* message = ip + kIpBytes;
  std::memmove(message, ip + ip_header_bytes(ip), bytes);
  turn_ip_around(ip, IPPROTO_ICMP, bytes, true);

  auto& icmp = *reinterpret_cast<rte_icmp_hdr*>(message);
  icmp.icmp_type = kEchoReply;
  icmp.icmp_cksum = 0;
  icmp.icmp_cksum = Sum{}.add({message, bytes}).checksum();
  return kIpBytes + bytes;
}

enum class Body : std::uint8_t { kCopied, kCopiedAndSummed, kSummed };

/// Returns the length of the headers, the framing's included.
template <Body kBody>
[[gnu::always_inline]] inline std::size_t turn_udp_around(std::byte* frame, const Reply& reply,
                                                          const Identity& self) {
  std::byte* ip = frame + kEthernetBytes;
  const std::span<const std::byte> body = reply.body;
  const std::size_t headers_bytes = kHeadersBytes + reply.header_bytes;
  const std::size_t udp_bytes = kUdpBytes + reply.header_bytes + body.size();
  const std::uint16_t length = rte_cpu_to_be_16(static_cast<std::uint16_t>(udp_bytes));
  const std::uint64_t udp =
      std::rotl(load<std::uint32_t>(ip + ip_header_bytes(ip)), 16) | std::uint64_t{length} << 32U;
  Sum sum = pseudo_header_sum(load<std::uint64_t>(ip + 12), length);
  turn_ethernet_around(frame, self);
  turn_ip_around(ip, IPPROTO_UDP, udp_bytes, kBody != Body::kCopied);

  // All of the framing's header, which ends in zeros; the body covers the rest.
  if (reply.header_bytes > 0) std::memcpy(frame + kHeadersBytes, reply.header.data(), reply.header.size());
  std::uint64_t checksum = 0;
  if constexpr (kBody == Body::kCopied) {
    if (!body.empty()) std::memcpy(frame + headers_bytes, body.data(), body.size());
    checksum = sum.folded();
  } else {
    if (reply.header_bytes > 0) sum.add(reply.header);
    kBody == Body::kSummed ? sum.add(body) : sum.add_and_copy(body, frame + headers_bytes);
    checksum = sum.add(udp).checksum();
    if (checksum == 0) checksum = 0xFFFF;  // Zero would say that there is none (RFC 768).
  }
  store(ip + kIpBytes, udp | checksum << 48U);
  return headers_bytes;
}

}  // namespace

std::size_t answer_frame(std::span<std::byte> frame, Frame kind, const Identity& self) {
  turn_ethernet_around(frame.data(), self);
  std::byte* packet = frame.data() + kEthernetBytes;
  return kEthernetBytes + (kind == Frame::kArp ? answer_arp(packet, self) : answer_ping(packet));
}

std::size_t write_reply(std::byte* frame, const Reply& reply, const Identity& self, bool offload) {
  return reply.body.size() + (offload ? turn_udp_around<Body::kCopied>(frame, reply, self)
                                      : turn_udp_around<Body::kCopiedAndSummed>(frame, reply, self));
}

std::size_t write_reply_headers(std::byte* frame, const Reply& reply, const Identity& self,
                                std::uint16_t ip_id) {
  // No port sums a datagram over several frames.
  const std::size_t header_bytes = turn_udp_around<Body::kSummed>(frame, reply, self);
  auto& ip = *reinterpret_cast<rte_ipv4_hdr*>(frame + kEthernetBytes);
  ip.packet_id = rte_cpu_to_be_16(ip_id);
  ip.fragment_offset = 0;
  ip.hdr_checksum = 0;
  return header_bytes;
}

}  // namespace margay::nf
