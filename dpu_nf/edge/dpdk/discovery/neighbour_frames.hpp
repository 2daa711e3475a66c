#pragma once

#include <optional>
#include <span>

#include "edge/dpdk/interface.hpp"
#include "edge/dpdk/ip_packet.hpp"

/// The frames of ARP (RFC 826) and of IPv6's neighbour discovery (RFC 4861), which do one job.
namespace margay::nf {

inline constexpr std::size_t kArpFrameBytes = kEthernetBytes + 28;

/// What such a frame tells of its sender, and what it asks.
struct NeighbourMessage {
  IpAddress sender;  ///< A wildcard while the sender tries whether the address that it wants is free.
  std::optional<config::MacAddress> sender_mac;
  bool overrides = true;  ///< Whether `sender_mac` replaces another that is known.
  std::optional<IpAddress> wanted;
};

// Each gives none for what its RFC says to ignore.
std::optional<NeighbourMessage> read_arp(std::span<const std::byte, kArpFrameBytes> frame);
std::optional<NeighbourMessage> read_neighbour_discovery(const IpPacket& packet);

// Each returns the frame's length.
std::size_t write_neighbour_question(std::byte* frame, const Interface& self, const IpAddress& wanted);
/// `asker` is where the question's frame came from.
std::size_t write_neighbour_answer(std::byte* frame, const Interface& self, const NeighbourMessage& question,
                                   const config::MacAddress& asker);

}  // namespace margay::nf
