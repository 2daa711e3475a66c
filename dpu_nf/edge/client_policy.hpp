#pragma once

#include <algorithm>
#include <span>

#include "config/config.hpp"
#include "edge/endpoint.hpp"

namespace margay::nf {

/// Who may be served and answered: one other machine, inside `network.allow`.
class ClientPolicy {
 public:
  explicit ClientPolicy(const config::Network& network)
      : own_{network.address.address},
        broadcast_{network.address.prefix < 31 ? own_ | ~network.address.mask() : own_},
        allow_{network.allow} {}

  [[nodiscard]] bool admits(const IpAddress& address) const {
    if (address.is_v4()) [[likely]]
      return admits(address.as_v4());
    const bool multicast = address.high >> 56U == 0xFF;
    // `network.allow` holds only IPv4 subnets.
    return allow_.empty() && !multicast && address != IpAddress{};
  }

  [[nodiscard]] bool admits(std::uint32_t address) const {
    if (!is_one_other_machine(address)) return false;
    return allow_.empty() || std::ranges::any_of(allow_, [&](const config::Subnet& allowed) {
             return allowed.contains(address);
           });
  }

  [[nodiscard]] bool is_one_other_machine(std::uint32_t address) const {
    constexpr std::uint32_t kFirstUnicast = 0x01000000;    // Below it: "this network" (RFC 1122, 3.2.1.3).
    constexpr std::uint32_t kFirstMulticast = 0xE0000000;  // From it on: multicast, reserved and broadcast.
    return address >= kFirstUnicast && address < kFirstMulticast && address != own_ && address != broadcast_;
  }

 private:
  std::uint32_t own_;
  std::uint32_t broadcast_;
  std::span<const config::Subnet> allow_;
};

}  // namespace margay::nf
