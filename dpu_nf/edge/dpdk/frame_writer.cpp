#include "edge/dpdk/frame_writer.hpp"

namespace margay::nf {

FrameWriter::FrameWriter(std::byte* frame, const config::MacAddress& from, const config::MacAddress& to,
                         std::uint16_t ether_type)
    : frame_{frame}, end_{frame} {
  put(to).put(from).put16(ether_type);
}

PacketWriter::PacketWriter(std::byte* frame, const config::MacAddress& from, const config::MacAddress& to,
                           const Header& header)
    : FrameWriter{frame, from, to, header.source.is_v4() ? kEtherTypeIpv4 : kEtherTypeIpv6},
      ip_{frame + kEthernetBytes},
      message_{frame},
      ipv6_{!header.source.is_v4()} {
  if (ipv6_) {
    put32(6U << 28U).put16(0).put8(header.router_alert ? std::uint8_t{IPPROTO_HOPOPTS} : header.protocol);
    put8(header.hop_limit).put(header.source).put(header.destination);
    // The option with the value for MLD (RFC 2711), and two bytes of padding.
    if (header.router_alert) put8(header.protocol).put8(0).put32(0x0502'0000).put16(0x0100);
  } else {
    constexpr std::uint16_t kDontFragment = 0x4000;
    // With the option (RFC 2113) goes the precedence of internetwork control (RFC 3376, 4).
    put16(header.router_alert ? 0x46C0 : 0x4500).put16(0).put16(0).put16(kDontFragment);
    put8(header.hop_limit).put8(header.protocol).put16(0).put(header.source).put(header.destination);
    if (header.router_alert) put32(0x9404'0000);
  }
  message_ += size();
}

std::size_t PacketWriter::seal() {
  const std::size_t packet_bytes = size() - kEthernetBytes;
  const std::span<const std::byte> message{message_, ip_ + packet_bytes};
  Sum sum;
  if (ipv6_) {
    write16(ip_ + 4, packet_bytes - kIpv6Bytes);
    sum = pseudo_header_sum(ip_, IPPROTO_ICMPV6, htobe16(static_cast<std::uint16_t>(message.size())));
  } else {
    write16(ip_ + 2, packet_bytes);
    store(ip_ + 10, Sum{}.add({ip_, message_}).checksum());
  }
  store(message_ + 2, sum.add(message).checksum());
  return size();
}

}  // namespace margay::nf
