#pragma once

#include "edge/dpdk/headers.hpp"

namespace margay::nf {

/// Writes a frame field by field, in network order, where speed does not matter.
class FrameWriter {
 public:
  FrameWriter(std::byte* frame, const config::MacAddress& from, const config::MacAddress& to,
              std::uint16_t ether_type);

  FrameWriter& put8(std::uint8_t value) { return put_word(value); }
  FrameWriter& put16(std::uint16_t value) { return put_word(htobe16(value)); }
  FrameWriter& put32(std::uint32_t value) { return put_word(htobe32(value)); }
  FrameWriter& put(const config::MacAddress& mac) { return put_word(mac); }
  /// In 4 bytes or in 16.
  FrameWriter& put(const IpAddress& address) {
    return address.is_v4() ? put32(address.as_v4()) : put_word(address.bytes());
  }
  [[nodiscard]] std::size_t size() const { return static_cast<std::size_t>(end_ - frame_); }

 private:
  template <class Word>
  FrameWriter& put_word(Word word) {
    store(std::exchange(end_, end_ + sizeof word), word);
    return *this;
  }

  std::byte* frame_;
  std::byte* end_;
};

/// The same for an IP packet of either family.
class PacketWriter : public FrameWriter {
 public:
  struct Header {
    IpAddress source;
    IpAddress destination;
    std::uint8_t protocol = 0;
    std::uint8_t hop_limit = kHopLimit;
    bool router_alert = false;  ///< Makes routers look at a packet that is not addressed to them.
  };

  PacketWriter(std::byte* frame, const config::MacAddress& from, const config::MacAddress& to,
               const Header& header);

  /// Fills in the lengths and checksums of an IGMP or ICMPv6 packet. Returns the frame's length.
  std::size_t seal();

 private:
  std::byte* ip_;
  std::byte* message_;
  bool ipv6_;
};

}  // namespace margay::nf
