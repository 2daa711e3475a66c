#include "edge/dpdk/answer.hpp"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

namespace margay::nf {

std::size_t answer_ping(std::span<std::byte> frame, const Identity& self) {
  const IpPacket request = *read_ip(frame);
  const bool ipv6 = holds_ipv6(frame.data());
  const std::size_t bytes = request.payload.size();
  Sum sum = request.pseudo_header(bytes);
  std::byte* ip = frame.data() + kEthernetBytes;
  std::byte* message = ip + (ipv6 ? kIpv6Bytes : kIpBytes);
  std::memmove(message, request.payload.data(), bytes);
  turn_ethernet_around(frame.data(), self.mac, read16(&frame[12]));
  ipv6 ? turn_ipv6_around(ip, IPPROTO_ICMPV6, bytes) : turn_ip_around(ip, {IPPROTO_ICMP, bytes}, true);

  message[0] = static_cast<std::byte>(ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY);
  write16(message + 2, 0);
  store(message + 2, sum.add({message, bytes}).checksum());
  return static_cast<std::size_t>(message - frame.data()) + bytes;
}

std::size_t write_reply_headers(std::byte* frame, const Send& reply, const Identity& self) {
  const bool ipv6 = holds_ipv6(frame);
  // No port sums a datagram over several frames.
  ipv6 ? turn_udp_around<Family::kIpv6, Body::kSummed>(frame, reply, ReplyStamp{reply}, self.mac)
       : turn_udp_around<Family::kIpv4, Body::kSummed>(frame, reply, ReplyStamp{reply}, self.mac);
  return (ipv6 ? kIpv6HeadersBytes : kHeadersBytes) + reply.header_bytes;
}

}  // namespace margay::nf
