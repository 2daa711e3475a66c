#pragma once

#include <cstdint>

namespace margay::nf {

/// An IPv6 address as two numbers, or an IPv4 address in its mapped form, ::ffff:A.B.C.D (RFC 4291, 2.5.5.2).
struct IpAddress {
  static constexpr IpAddress v4(std::uint32_t address) { return {0, kMappedPrefix << 32U | address}; }

  [[nodiscard]] constexpr bool is_v4() const { return (high | ((low >> 32U) ^ kMappedPrefix)) == 0; }
  [[nodiscard]] constexpr std::uint32_t as_v4() const { return static_cast<std::uint32_t>(low); }
  bool operator==(const IpAddress&) const = default;

  std::uint64_t high = 0;
  std::uint64_t low = 0;

 private:
  static constexpr std::uint64_t kMappedPrefix = 0xFFFF;
};

struct IpEndpoint {
  /// The number by which kernels know this sender. Over IPv4 it is the address and then the port. Over IPv6
  /// it is a hash with its top bit set, so it equals no IPv4 flow.
  [[nodiscard]] constexpr std::uint64_t flow() const {
    if (address.is_v4()) [[likely]]
      return std::uint64_t{address.as_v4()} << 16U | port;
    return hash() | std::uint64_t{1} << 63U;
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

}  // namespace margay::nf
