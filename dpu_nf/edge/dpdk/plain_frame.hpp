#pragma once

#include <endian.h>
#include <netinet/in.h>

#include "edge/dpdk/frame.hpp"

namespace margay::nf {

/// Reads the usual frame in a few wide comparisons: a UDP datagram for us, with no IP options and in one
/// piece. It does not read the payload. If that proves intact, `parse_frame` would take the frame alike;
/// all else is left to that.
class PlainFrameReader {
 public:
  explicit PlainFrameReader(const Identity& self)
      : address_{htobe32(self.network.addresses.front().address.as_v4())} {
    std::memcpy(&mac_, self.mac.data(), self.mac.size());
    refused_source_ = self.mac_is_shared ? ~std::uint64_t{0} : mac_;
  }

  [[gnu::always_inline]] bool read(std::span<const std::byte> frame, Vouched vouched,
                                   Arrival& arrival) const {
    constexpr std::uint64_t kMacBits = 0xFFFF'FFFF'FFFF;
    constexpr std::uint64_t kSourceIsGroup = kMacBits + 1;
    // As words that are loaded little-endian.
    constexpr std::uint32_t kIpv4WithNoOptions = 0x45'0008;
    constexpr std::uint32_t kFragmentAndProtocolBits = 0xFF00'FF3F;
    constexpr std::uint32_t kWholeUdp = IPPROTO_UDP << 24U;
    if (frame.size() < kHeadersBytes) [[unlikely]]
      return false;

    const std::byte* ip = frame.data() + kEthernetBytes;
    const std::byte* udp = ip + kIpBytes;
    const auto addresses = load<std::uint64_t>(ip + 12);
    const auto udp_length = load<std::uint16_t>(udp + 4);
    const std::size_t udp_bytes = be16toh(udp_length);
    if ((load<std::uint64_t>(frame.data()) & (kMacBits | kSourceIsGroup)) != mac_ ||
        load<std::uint64_t>(frame.data() + 4) >> 16U == refused_source_ ||
        (load<std::uint32_t>(ip - 2) & 0xFF'FFFFU) != kIpv4WithNoOptions ||
        (load<std::uint32_t>(ip + 6) & kFragmentAndProtocolBits) != kWholeUdp ||
        addresses >> 32U != address_ || be16toh(load<std::uint16_t>(ip + 2)) != kIpBytes + udp_bytes ||
        udp_bytes < kUdpBytes || kEthernetBytes + kIpBytes + udp_bytes > frame.size()) [[unlikely]] {
      return false;
    }
    if (!vouched.ip) [[likely]] {
      if (!Sum{addresses}.add(load<std::uint64_t>(ip)).add(load<std::uint32_t>(ip + 8)).sound()) [[unlikely]]
        return false;
    }
    const bool summed = !vouched.udp && load<std::uint16_t>(udp + 6) != 0;
    arrival.message.unconfirmed =
        summed ? pseudo_header_sum(addresses, udp_length).add(load<std::uint64_t>(udp)).halved() : 0;
    arrival.message.data = udp + kUdpBytes;
    arrival.message.size = static_cast<std::uint32_t>(udp_bytes - kUdpBytes);
    arrival.sender = {IpAddress::v4(be32toh(static_cast<std::uint32_t>(addresses))),
                      be16toh(load<std::uint16_t>(udp))};
    arrival.service_port = be16toh(load<std::uint16_t>(udp + 2));
    arrival.receipt = Receipt::kWhole;
    arrival.multicast = false;
    return true;
  }

 private:
  std::uint64_t mac_ = 0;
  std::uint64_t refused_source_;
  std::uint32_t address_;
};

}  // namespace margay::nf
