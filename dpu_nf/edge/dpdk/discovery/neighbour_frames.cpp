#include "edge/dpdk/discovery/neighbour_frames.hpp"

#include <net/if_arp.h>
#include <netinet/icmp6.h>

#include "edge/dpdk/frame_writer.hpp"
#include "edge/dpdk/multicast.hpp"

namespace margay::nf {
namespace {

// ARP's fields for the kinds of address, and for their lengths.
constexpr std::uint32_t kEthernetAndIpv4 = ARPHRD_ETHER << 16U | kEtherTypeIpv4;
constexpr std::uint16_t kSixBytesAndFour = 0x0604;

/// Only a packet that no router has passed on still has it.
constexpr std::uint8_t kOnLinkHopLimit = 255;
constexpr std::size_t kDiscoveryBytes = 24;
constexpr std::uint32_t kSolicited = 1U << 30U;
constexpr std::uint32_t kOverride = 1U << 29U;

FrameWriter begin_arp(std::byte* frame, const Interface& self, const config::MacAddress& to,
                      std::uint16_t operation) {
  FrameWriter writer{frame, self.mac, to, kEtherTypeArp};
  return writer.put32(kEthernetAndIpv4).put16(kSixBytesAndFour).put16(operation).put(self.mac);
}

/// Each kind of message gives our MAC address in an option of its own.
std::size_t end_discovery(PacketWriter writer, const Interface& self, std::uint8_t type, std::uint32_t flags,
                          const IpAddress& target) {
  writer.put8(type).put8(0).put16(0).put32(flags).put(target);
  writer.put8(type == ND_NEIGHBOR_SOLICIT ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR)
      .put8(1)
      .put(self.mac);
  return writer.seal();
}

/// Looks for the option of that type. False if the options are malformed.
bool read_mac_option(std::span<const std::byte> options, std::uint8_t type, NeighbourMessage& message) {
  constexpr std::size_t kUnit = 8;
  while (!options.empty()) {
    const std::size_t bytes = options.size() < kUnit ? 0 : kUnit * read8(&options[1]);
    if (bytes == 0 || bytes > options.size()) return false;
    if (read8(options.data()) == type && bytes == kUnit) message.sender_mac = read_mac(&options[2]);
    options = options.subspan(bytes);
  }
  return true;
}

}  // namespace

std::optional<NeighbourMessage> read_arp(std::span<const std::byte, kArpFrameBytes> frame) {
  const std::byte* arp = &frame[kEthernetBytes];
  const std::uint16_t operation = read16(arp + 6);
  if (read32(arp) != kEthernetAndIpv4 || read16(arp + 4) != kSixBytesAndFour ||
      (operation != ARPOP_REQUEST && operation != ARPOP_REPLY)) {
    return std::nullopt;
  }
  return NeighbourMessage{
      .sender = read_ipv4(arp + 14),
      .sender_mac = read_mac(arp + 8),
      .wanted = operation == ARPOP_REQUEST ? std::optional{read_ipv4(arp + 24)} : std::nullopt};
}

// RFC 4861, 7.1, and for fragments RFC 6980.
std::optional<NeighbourMessage> read_neighbour_discovery(const IpPacket& packet) {
  const std::span<const std::byte> bytes = packet.payload;
  if (packet.hop_limit != kOnLinkHopLimit || packet.has_fragment_header || bytes.size() < kDiscoveryBytes ||
      read8(&bytes[1]) != 0) {
    return std::nullopt;
  }
  const bool asks = read8(bytes.data()) == ND_NEIGHBOR_SOLICIT;
  const IpAddress target = IpAddress::from_bytes(&bytes[8]);
  NeighbourMessage message;
  if (target.is_multicast() || target.is_v4() ||
      !read_mac_option(bytes.subspan(kDiscoveryBytes), asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR,
                       message)) {
    return std::nullopt;
  }
  if (asks) {
    if (packet.source.is_wildcard() &&
        (message.sender_mac || packet.destination != solicited_node_group(target)))
      return std::nullopt;
    message.sender = packet.source;
    message.wanted = target;
  } else {
    const std::uint32_t flags = read32(&bytes[4]);
    if (packet.destination.is_multicast() && (flags & kSolicited) != 0) return std::nullopt;
    message.sender = target;
    message.overrides = (flags & kOverride) != 0;
  }
  return message;
}

std::size_t write_neighbour_question(std::byte* frame, const Interface& self, const IpAddress& wanted) {
  const IpAddress source = self.source_for(wanted);
  if (wanted.is_v4())
    return begin_arp(frame, self, kBroadcastMac, ARPOP_REQUEST)
        .put(source)
        .put(config::MacAddress{})
        .put(wanted)
        .size();
  const IpAddress group = solicited_node_group(wanted);
  return end_discovery({frame, self.mac, group_mac(group), {source, group, IPPROTO_ICMPV6, kOnLinkHopLimit}},
                       self, ND_NEIGHBOR_SOLICIT, 0, wanted);
}

std::size_t write_neighbour_answer(std::byte* frame, const Interface& self, const NeighbourMessage& question,
                                   const config::MacAddress& asker) {
  const IpAddress& own = *question.wanted;
  if (own.is_v4())
    return begin_arp(frame, self, asker, ARPOP_REPLY)
        .put(own)
        .put(*question.sender_mac)
        .put(question.sender)
        .size();
  // One that has no address yet hears only groups (RFC 4861, 7.2.4).
  const bool probes = question.sender.is_wildcard();
  const PacketWriter::Header header{own, probes ? kAllNodes : question.sender, IPPROTO_ICMPV6,
                                    kOnLinkHopLimit};
  return end_discovery({frame, self.mac, probes ? group_mac(kAllNodes) : asker, header}, self,
                       ND_NEIGHBOR_ADVERT, probes ? kOverride : kOverride | kSolicited, own);
}

}  // namespace margay::nf
