#pragma once

#include <optional>

#include "edge/dpdk/discovery/memberships.hpp"
#include "edge/dpdk/interface.hpp"
#include "edge/dpdk/ip_packet.hpp"

/// The frames of IGMP (RFC 3376) and of MLD (RFC 3810), which tell switches and routers who wants a group.
namespace margay::nf {

/// For a packet that parsed as kGroupQuery. None for what its RFC says to ignore.
std::optional<GroupQuery> read_group_query(const IpPacket& packet);

/// What a report says, by the numbers of the newest versions. A member excludes no source.
enum class Report : std::uint8_t { kIsMember = 2, kLeaves = 3, kJoins = 4 };

/// Returns the frame's length, or zero if that version has no such message.
std::size_t write_group_report(std::byte* frame, const Interface& self, const IpAddress& group, Report report,
                               GroupProtocol version);

}  // namespace margay::nf
