#include "edge/dpdk/answer.hpp"

#include <rte_arp.h>
#include <rte_icmp.h>
#include <rte_ip.h>

namespace margay::nf {
namespace {

constexpr std::uint8_t kEchoReply = 0;

std::size_t answer_arp(std::byte* packet, const Identity& self) {
  auto& arp = *reinterpret_cast<rte_arp_hdr*>(packet);
  arp.arp_opcode = rte_cpu_to_be_16(std::uint16_t{RTE_ARP_OP_REPLY});
  arp.arp_data.arp_tha = arp.arp_data.arp_sha;
  arp.arp_data.arp_tip = arp.arp_data.arp_sip;
  std::memcpy(&arp.arp_data.arp_sha, self.mac.data(), self.mac.size());
  arp.arp_data.arp_sip = rte_cpu_to_be_32(self.network.addresses.front().address.as_v4());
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

}  // namespace

std::size_t answer_frame(std::span<std::byte> frame, Frame kind, const Identity& self) {
  turn_ethernet_around(frame.data(), self);
  std::byte* packet = frame.data() + kEthernetBytes;
  return kEthernetBytes + (kind == Frame::kArp ? answer_arp(packet, self) : answer_ping(packet));
}

std::size_t write_reply_headers(std::byte* frame, const Send& reply, const Identity& self,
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
