#pragma once

#include <optional>
#include <span>

#include "edge/dpdk/checksum.hpp"
#include "edge/dpdk/fragment_table.hpp"
#include "edge/edge.hpp"

/// Reads Ethernet, ARP, IPv4, ICMP echo and UDP, on plain bytes.
namespace margay::nf {

/// Who this DPU is on its network.
struct Identity {
  const config::Network& network;
  config::MacAddress mac{};
  bool mac_is_shared =
      false;  ///< With the far end, as net_tap gives its kernel interface the port's address.
};

/// The checksums that the port has found good. What it has not vouched for is checked in software.
struct Vouched {
  bool ip = false;
  bool udp = false;
};

inline constexpr unsigned kEthernetBytes = 14;
inline constexpr unsigned kIpBytes = 20;
inline constexpr unsigned kUdpBytes = 8;
inline constexpr unsigned kHeadersBytes = kEthernetBytes + kIpBytes + kUdpBytes;
/// Of an 802.1Q tag. The others are its priority.
inline constexpr std::uint16_t kVlanIdBits = 0x0FFF;

/// Of UDP's pseudo-header (RFC 768), from words in network order.
inline Sum pseudo_header_sum(std::uint64_t addresses, std::uint16_t udp_length) {
  constexpr std::uint64_t kUdp = 17U << 8U;
  return Sum{kUdp + udp_length}.add(addresses);
}

/// Fills in `arrival`, but for its handle, if the frame is a sound UDP datagram for our address.
/// Otherwise says what the frame is.
std::optional<Frame> parse_frame(std::span<const std::byte> frame, const Identity& self, Vouched vouched,
                                 Arrival& arrival);

/// Describes a frame that parsed as kFragment.
Fragment read_fragment(const std::byte* frame);

/// Fills in `arrival`, but for its handle, from a frame that holds only the start of a datagram: a first
/// fragment, or one that parsed as kTruncated. Returns the bytes of the whole payload, or zero if it is no
/// such start.
std::uint32_t parse_start(std::span<const std::byte> frame, Arrival& arrival);

/// As `parse_frame`, for the UDP `segment` that some fragments make. `frame` is the first of them.
std::optional<Frame> parse_joined(const std::byte* frame, std::span<const std::byte> segment,
                                  Arrival& arrival);

}  // namespace margay::nf
