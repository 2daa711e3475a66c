#pragma once

#include <optional>
#include <span>

#include "group/port.hpp"
#include "net/fragment_table.hpp"

/// Ethernet, ARP, IPv4, ICMP echo and UDP, on plain bytes.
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

/// Fills in `datagram`, but for its origin, if the frame is a sound UDP datagram for our address.
/// Otherwise says what the frame is.
std::optional<Frame> parse_frame(std::span<const std::byte> frame, const Identity& self, Vouched vouched,
                                 Datagram& datagram);

/// Describes a frame that parsed as kFragment.
Fragment read_fragment(const std::byte* frame);

/// As `parse_frame`, for the UDP `segment` that some fragments make. `frame` is the first of them.
std::optional<Frame> parse_joined(const std::byte* frame, std::span<const std::byte> segment,
                                  Datagram& datagram);

/// Turns a frame that parsed as kArp or kPing into its answer, in place. Returns the answer's length.
std::size_t answer_frame(std::span<std::byte> frame, Frame kind, const Identity& self);

/// Turns a frame that parsed as a datagram into `reply`, in place. Returns the reply's length, for which
/// the buffer must have room. With `offload`, the checksums are left as a DPDK port wants them.
std::size_t write_reply(std::byte* frame, const Reply& reply, const Identity& self, bool offload);

/// The same for a reply that is to be fragmented, but leaves out the body and the IP checksum. Returns the
/// length of the headers, the framing's included.
std::size_t write_reply_headers(std::byte* frame, const Reply& reply, const Identity& self,
                                std::uint16_t ip_id);

}  // namespace margay::nf
