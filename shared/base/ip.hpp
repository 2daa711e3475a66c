#pragma once

#include <endian.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

namespace margay {

/// An IPv6 address as two numbers, or an IPv4 address in its mapped form, ::ffff:A.B.C.D (RFC 4291, 2.5.5.2).
struct IpAddress {
  using Bytes = std::array<std::byte, 16>;

  static constexpr IpAddress v4(std::uint32_t address) { return {0, kMappedPrefix << 32U | address}; }
  /// From an IPv6 address as it lies in a packet.
  static IpAddress from_bytes(const void* bytes) {
    std::array<std::uint64_t, 2> words{};
    std::memcpy(words.data(), bytes, sizeof words);
    return {be64toh(words[0]), be64toh(words[1])};
  }
  [[nodiscard]] Bytes bytes() const { return std::bit_cast<Bytes>(std::array{htobe64(high), htobe64(low)}); }

  [[nodiscard]] constexpr bool is_v4() const { return (high | ((low >> 32U) ^ kMappedPrefix)) == 0; }
  [[nodiscard]] constexpr std::uint32_t as_v4() const { return static_cast<std::uint32_t>(low); }
  [[nodiscard]] constexpr unsigned bits() const { return is_v4() ? 32 : 128; }
  [[nodiscard]] constexpr const char* family_name() const { return is_v4() ? "IPv4" : "IPv6"; }
  [[nodiscard]] constexpr bool same_family(const IpAddress& other) const { return is_v4() == other.is_v4(); }

  /// 0.0.0.0 or ::.
  [[nodiscard]] constexpr bool is_wildcard() const { return is_v4() ? as_v4() == 0 : (high | low) == 0; }
  [[nodiscard]] constexpr bool is_loopback() const {
    return is_v4() ? as_v4() >> 24U == 127 : high == 0 && low == 1;
  }
  [[nodiscard]] constexpr bool is_multicast() const {
    return is_v4() ? as_v4() >> 28U == 0xE : high >> 56U == 0xFF;
  }
  /// In fe80::/10, which means something only together with an interface.
  [[nodiscard]] constexpr bool is_link_local() const { return high >> 54U == 0xFE80U >> 6U; }
  /// Over IPv4 that leaves out "this network", multicast and the block that holds broadcast (RFC 1122,
  /// 3.2.1.3).
  [[nodiscard]] constexpr bool is_unicast() const {
    return is_v4() ? is_unicast_v4() : !is_wildcard() && !is_multicast();
  }
  [[nodiscard]] constexpr bool is_unicast_v4() const {
    return high == 0 && low >= v4(0x0100'0000).low && low < v4(0xE000'0000).low;
  }
  /// Where a client on this machine finds a server that is bound to this address.
  [[nodiscard]] constexpr IpAddress or_loopback() const {
    if (!is_wildcard()) return *this;
    return is_v4() ? v4(0x7F00'0001) : IpAddress{0, 1};
  }
  bool operator==(const IpAddress&) const = default;

  std::uint64_t high = 0;
  std::uint64_t low = 0;

 private:
  static constexpr std::uint64_t kMappedPrefix = 0xFFFF;
};

/// An address with a prefix length, which counts the bits of its own family.
struct IpNetwork {
  /// Never true of the other family, so ::/0 holds no IPv4 address.
  [[nodiscard]] constexpr bool contains(const IpAddress& other) const {
    const unsigned free_bits = address.bits() - prefix;
    const auto differing = __uint128_t{address.high ^ other.high} << 64U | (address.low ^ other.low);
    return address.same_family(other) && (prefix == 0 || differing >> free_bits == 0);
  }
  /// The address itself where there is no other: over IPv6, and in a /31 or a /32 (RFC 3021).
  [[nodiscard]] constexpr IpAddress broadcast() const {
    return address.is_v4() && prefix < 31 ? IpAddress::v4(address.as_v4() | ~0U >> prefix) : address;
  }
  bool operator==(const IpNetwork&) const = default;

  IpAddress address;
  unsigned prefix = 0;
};

struct IpEndpoint {
  /// The number by which kernels know this sender. Over IPv4 it is the address and then the port. Over IPv6
  /// it is a hash with its top bit set, so it equals no IPv4 flow.
  [[nodiscard]] constexpr std::uint64_t flow() const {
    if (address.is_v4()) [[likely]]
      return ipv4_flow();
    return hash() | std::uint64_t{1} << 63U;
  }
  [[nodiscard]] constexpr std::uint64_t ipv4_flow() const {
    return std::uint64_t{address.as_v4()} << 16U | port;
  }
  bool operator==(const IpEndpoint&) const = default;

  IpAddress address;
  std::uint16_t port = 0;

 private:
  [[nodiscard, gnu::noinline]] constexpr std::uint64_t hash() const {
    return mix(mix(mix(address.high) ^ address.low) ^ port);
  }
  static constexpr std::uint64_t mix(std::uint64_t word) {
    word *= 0x9E3779B97F4A7C15U;
    return word ^ word >> 32U;
  }
};

[[nodiscard]] std::string to_string(const IpAddress& address);
[[nodiscard]] std::string to_string(const IpNetwork& network);
/// `192.0.2.1:7070` or `[2001:db8::1]:7070`.
[[nodiscard]] std::string to_string(const IpEndpoint& endpoint);
/// The addresses without their prefixes, joined by commas.
[[nodiscard]] std::string addresses_text(std::span<const IpNetwork> networks);

}  // namespace margay
