#pragma once

#include <optional>
#include <span>

#include "edge/dpdk/fragment_table.hpp"
#include "edge/dpdk/interface.hpp"
#include "edge/dpdk/ip_packet.hpp"
#include "edge/edge.hpp"

/// Decides what a frame is, on plain bytes.
namespace margay::nf {

/// The checksums that the port has found good. What it has not vouched for is checked in software.
struct Vouched {
  bool ip = false;
  bool udp = false;
};

/// Fills in `arrival`, but for its handle, if the frame is a sound UDP datagram that `self` serves.
/// Otherwise says what the frame is. `hear_discovery` has the last word on kArp, kNeighbour and kGroupQuery.
std::optional<Frame> parse_frame(std::span<const std::byte> frame, const Interface& self, Vouched vouched,
                                 Arrival& arrival);

/// Describes the packet of a frame that parsed as kFragment.
Fragment describe_fragment(const IpPacket& packet);

/// Fills in `arrival`, but for its handle, from a frame that holds only the start of a datagram: a first
/// fragment, or one that parsed as kTruncated. Returns the bytes of the whole payload, or zero if it is no
/// such start of a datagram that `self` serves.
std::uint32_t parse_start(std::span<const std::byte> frame, const Interface& self, Arrival& arrival);

/// As `parse_frame`, for the UDP `segment` that some fragments make.
std::optional<Frame> parse_joined(const IpPacket& first, std::span<const std::byte> segment,
                                  const Interface& self, Arrival& arrival);

}  // namespace margay::nf
