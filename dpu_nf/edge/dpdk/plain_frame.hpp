#pragma once

#include "edge/dpdk/frame.hpp"

namespace margay::nf {

/// Reads the usual frame in a few wide comparisons: a UDP datagram for us, in one piece, with no IP options
/// or extension headers. It does not read the payload. If that proves intact, `parse_frame` would take the
/// frame alike; all else is left to that.
class PlainFrameReader {
 public:
  explicit PlainFrameReader(const Interface& self);

  /// Takes those for the first IPv4 address.
  [[gnu::always_inline]] bool read(std::span<const std::byte> frame, Vouched vouched,
                                   Arrival& arrival) const {
    if (frame.size() < kHeadersBytes || (load<std::uint64_t>(frame.data()) & kMacAndGroupBits) != ipv4_mac_ ||
        load<std::uint32_t>(&frame[kEthernetBytes + 16]) != ipv4_address_) [[unlikely]] {
      return false;
    }
    return read_over_ipv4(frame, vouched, arrival);
  }
  /// Takes those for any address or group.
  bool read_any(std::span<const std::byte> frame, Vouched vouched, Arrival& arrival) const;

 private:
  /// Of a frame's first word: its destination, and whether its source is a group.
  static constexpr std::uint64_t kSourceIsGroup = std::uint64_t{1} << 48U;
  static constexpr std::uint64_t kMacAndGroupBits = 2 * kSourceIsGroup - 1;

  [[nodiscard, gnu::always_inline]] bool has_refused_source(const std::byte* frame) const {
    return load<std::uint64_t>(frame + 4) >> 16U == refused_source_;
  }

  [[gnu::always_inline]] bool read_over_ipv4(std::span<const std::byte> frame, Vouched vouched,
                                             Arrival& arrival) const {
    // As words that are loaded little-endian.
    constexpr std::uint32_t kPlainIpv4 = 0x45'0008;
    constexpr std::uint32_t kFragmentAndProtocolBits = 0xFF00'FF3F;
    constexpr std::uint32_t kWholeUdp = IPPROTO_UDP << 24U;
    const std::byte* ip = frame.data() + kEthernetBytes;
    const std::byte* udp = ip + kIpBytes;
    const auto addresses = load<std::uint64_t>(ip + 12);
    const std::size_t udp_bytes = be32toh(load<std::uint32_t>(udp + 4)) >> 16U;
    if (has_refused_source(frame.data()) || (load<std::uint32_t>(ip - 2) & 0xFF'FFFFU) != kPlainIpv4 ||
        (load<std::uint32_t>(ip + 6) & kFragmentAndProtocolBits) != kWholeUdp ||
        (read32(ip) & 0xFFFFU) != kIpBytes + udp_bytes ||
        udp_bytes - kUdpBytes > frame.size() - kHeadersBytes) [[unlikely]] {
      return false;
    }
    if (!vouched.ip) [[likely]] {
      if (!Sum{addresses}.add(load<std::uint64_t>(ip)).add(load<std::uint32_t>(ip + 8)).sound()) [[unlikely]]
        return false;
    }
    const bool summed = !vouched.udp && load<std::uint16_t>(udp + 6) != 0;
    arrival.message.unconfirmed = summed ? pseudo_header_sum(addresses, load<std::uint16_t>(udp + 4))
                                               .add(load<std::uint64_t>(udp))
                                               .halved()
                                         : 0;
    describe_udp(udp, udp_bytes, IpAddress::v4(be32toh(static_cast<std::uint32_t>(addresses))), arrival);
    return true;
  }
  bool read_over_ipv6(std::span<const std::byte> frame, Vouched vouched, Arrival& arrival) const;

  [[gnu::always_inline]] static void describe_udp(const std::byte* udp, std::size_t udp_bytes,
                                                  const IpAddress& source, Arrival& arrival) {
    arrival.message.data = udp + kUdpBytes;
    arrival.message.size = static_cast<std::uint32_t>(udp_bytes - kUdpBytes);
    const std::uint32_t ports = read32(udp);
    arrival.sender = {source, static_cast<std::uint16_t>(ports >> 16U)};
    arrival.make_plainly_for(static_cast<std::uint16_t>(ports));
  }

  const Interface& self_;
  std::uint64_t mac_ = 0;
  std::uint64_t refused_source_ = ~std::uint64_t{0};
  std::uint64_t ipv4_mac_ = ~std::uint64_t{0};  ///< With no IPv4 address, this matches no frame.
  std::uint32_t ipv4_address_ = 0;
};

}  // namespace margay::nf
