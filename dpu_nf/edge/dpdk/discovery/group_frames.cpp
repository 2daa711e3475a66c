#include "edge/dpdk/discovery/group_frames.hpp"

#include <netinet/icmp6.h>
#include <netinet/igmp.h>

#include "edge/dpdk/frame_writer.hpp"
#include "edge/dpdk/multicast.hpp"

namespace margay::nf {
namespace {

using std::chrono::milliseconds;

/// An answer may come sooner than it was asked for. Codes for more than this need no decoding, then.
constexpr milliseconds kLongestPatience{1000};

/// What differs between the two families.
struct Dialect {
  std::uint8_t protocol = 0;
  std::uint8_t newest_report = 0;
  std::uint8_t older_report = 0;
  std::uint8_t older_leave = 0;
  IpAddress newest_routers;  ///< Where the newest reports go.
  IpAddress all_routers;
};
constexpr Dialect kIgmp{IPPROTO_IGMP,
                        0x22,
                        IGMP_V2_MEMBERSHIP_REPORT,
                        IGMP_V2_LEAVE_GROUP,
                        IpAddress::v4(0xE000'0016),
                        IpAddress::v4(0xE000'0002)};
constexpr Dialect kMld{IPPROTO_ICMPV6,         143,
                       MLD_LISTENER_REPORT,    MLD_LISTENER_REDUCTION,
                       {kAllNodes.high, 0x16}, {kAllNodes.high, 2}};

}  // namespace

// A query's length gives its version (RFC 3376, 7.1; RFC 3810, 8.1). One about some sources of a group is
// taken to be about the group, whose answer covers them all.
std::optional<GroupQuery> read_group_query(const IpPacket& packet) {
  constexpr std::size_t kNewestHasMoreBytes = 4;
  const std::span<const std::byte> bytes = packet.payload;
  const bool ipv4 = packet.source.is_v4();
  const std::size_t older_bytes = ipv4 ? 8 : 24;
  const bool older = bytes.size() == older_bytes;
  if ((!older && bytes.size() < older_bytes + kNewestHasMoreBytes) || packet.hop_limit != 1)
    return std::nullopt;
  if (!ipv4 && (!packet.source.is_link_local() || !packet.router_alert)) return std::nullopt;

  const milliseconds patience{ipv4 ? 100 * read8(&bytes[1]) : read16(&bytes[4])};
  if (ipv4 && older && patience.count() == 0)
    return GroupQuery{IpAddress::v4(0), GroupProtocol::kIgmp1, kLongestPatience};
  const IpAddress group = ipv4 ? read_ipv4(&bytes[4]) : IpAddress::from_bytes(&bytes[8]);
  if (!group.same_family(packet.source)) return std::nullopt;
  return GroupQuery{group, older ? GroupProtocol::kIgmp2OrMld1 : GroupProtocol::kIgmp3OrMld2,
                    std::min(patience, kLongestPatience)};
}

std::size_t write_group_report(std::byte* frame, const Interface& self, const IpAddress& group, Report report,
                               GroupProtocol version) {
  const Dialect& dialect = group.is_v4() ? kIgmp : kMld;
  const bool newest = version == GroupProtocol::kIgmp3OrMld2;
  const bool oldest = version == GroupProtocol::kIgmp1;
  const bool leaves = report == Report::kLeaves;
  if (leaves && oldest) return 0;

  const IpAddress source = group.is_v4() ? self.source_for(group) : self.link_local();
  const IpAddress to = newest ? dialect.newest_routers : leaves ? dialect.all_routers : group;
  PacketWriter writer{frame, self.mac, group_mac(to), {source, to, dialect.protocol, 1, true}};
  if (newest) {
    writer.put8(dialect.newest_report).put8(0).put16(0).put32(1);     // One record,
    writer.put8(static_cast<std::uint8_t>(report)).put8(0).put16(0);  // which lists no source.
  } else {
    const std::uint8_t joins = oldest ? IGMP_V1_MEMBERSHIP_REPORT : dialect.older_report;
    writer.put8(leaves ? dialect.older_leave : joins).put8(0).put16(0);
    if (!group.is_v4()) writer.put32(0);
  }
  writer.put(group);
  return writer.seal();
}

}  // namespace margay::nf
