#pragma once

#include <optional>
#include <span>

#include "edge/dpdk/headers.hpp"

namespace margay::nf {

/// What the headers of an IPv4 or IPv6 packet say.
struct IpPacket {
  /// Where a fragment lies in its datagram.
  struct Place {
    std::uint32_t id = 0;
    std::uint32_t offset = 0;
    bool last = false;
    /// What was cut into fragments may begin with IPv6 extension headers, which come before `payload`.
    std::span<const std::byte> bytes;
  };

  [[nodiscard]] bool is_later_fragment() const { return fragment && fragment->offset > 0; }
  /// The sum of the pseudo-header for that many bytes of `protocol`.
  [[nodiscard]] Sum pseudo_header(std::size_t bytes) const;

  std::span<const std::byte> header;  ///< With IPv4's options, and without IPv6's extension headers.
  IpAddress source;
  IpAddress destination;
  std::uint8_t protocol = 0;  ///< Of `payload`. It may be an extension header that asks for a discard.
  std::uint8_t hop_limit = 0;
  bool router_alert = false;         ///< Read over IPv6 only.
  bool has_fragment_header = false;  ///< Over IPv6 that may be so of a whole packet too (RFC 6946).
  bool cut_short = false;            ///< An IPv4 frame holds less than its header says.
  std::optional<Place> fragment;
  std::span<const std::byte> payload;  ///< Without Ethernet's padding.
};

/// Reads a frame whose type is IPv4 or IPv6, and checks no checksum. None if it is malformed.
std::optional<IpPacket> read_ip(std::span<const std::byte> frame);

/// Where the payload begins, from the IPv6 header of a packet that `read_ip` took and that is no later
/// fragment.
std::size_t ipv6_payload_offset(const std::byte* ipv6);

/// Whether it is one of the IPv6 extension headers that `read_ip` steps over.
inline bool is_extension_header(std::uint8_t protocol) {
  return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_ROUTING || protocol == IPPROTO_FRAGMENT ||
         protocol == IPPROTO_DSTOPTS;
}

}  // namespace margay::nf
