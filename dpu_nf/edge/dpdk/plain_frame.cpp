#include "edge/dpdk/plain_frame.hpp"

#include "edge/dpdk/multicast.hpp"

namespace margay::nf {

PlainFrameReader::PlainFrameReader(const Interface& self) : self_{self} {
  std::memcpy(&mac_, self.mac.data(), self.mac.size());
  if (!self.mac_is_shared) refused_source_ = mac_;
  for (const IpNetwork& own : self.network.addresses) {
    if (!own.address.is_v4()) continue;
    ipv4_mac_ = mac_;
    ipv4_address_ = htobe32(own.address.as_v4());
    break;
  }
}

[[gnu::always_inline]] inline bool PlainFrameReader::read_over_ipv6(std::span<const std::byte> frame,
                                                                    Vouched vouched, Arrival& arrival) const {
  const std::byte* ip = frame.data() + kEthernetBytes;
  const std::byte* udp = ip + kIpv6Bytes;
  const auto udp_length = load<std::uint16_t>(udp + 4);
  const std::size_t udp_bytes = be16toh(udp_length);
  const IpAddress source = IpAddress::from_bytes(ip + 8);
  if (has_refused_source(frame.data()) || read8(ip) >> 4U != 6 || read8(ip + 6) != IPPROTO_UDP ||
      load<std::uint16_t>(ip + 4) != udp_length || udp_bytes < kUdpBytes ||
      kEthernetBytes + kIpv6Bytes + udp_bytes > frame.size() || load<std::uint16_t>(udp + 6) == 0 ||
      source.high == 0) [[unlikely]] {
    return false;
  }
  arrival.message.unconfirmed =
      vouched.udp ? 0 : pseudo_header_sum(ip, IPPROTO_UDP, udp_length).add(load<std::uint64_t>(udp)).halved();
  describe_udp(udp, udp_bytes, source, arrival);
  return true;
}

bool PlainFrameReader::read_any(std::span<const std::byte> frame, Vouched vouched, Arrival& arrival) const {
  if (frame.size() < kHeadersBytes) return false;
  const std::byte* ip = frame.data() + kEthernetBytes;
  IpAddress destination;
  if (holds_ipv6(frame.data())) {
    if (frame.size() < kIpv6HeadersBytes || !read_over_ipv6(frame, vouched, arrival)) return false;
    destination = IpAddress::from_bytes(ip + 24);
    if (destination.high == 0) return false;
  } else {
    if (!read_over_ipv4(frame, vouched, arrival)) return false;
    destination = read_ipv4(ip + 16);
  }
  const std::uint64_t start = load<std::uint64_t>(frame.data()) & kMacAndGroupBits;
  if (start == mac_) return self_.network.lists(destination);
  arrival.multicast = true;
  return start == group_mac_word(destination) && self_.has_listener(destination, arrival.service_port);
}

}  // namespace margay::nf
