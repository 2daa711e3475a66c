#pragma once

#include <algorithm>
#include <span>

#include "config/config.hpp"

namespace margay::nf {

/// Who may be served and answered: one other machine, inside `network.allow`.
class ClientPolicy {
 public:
  explicit ClientPolicy(const config::Network& network)
      : own_{network.address.address},
        broadcast_{network.address.prefix < 31 ? own_ | ~network.address.mask() : own_},
        allow_{network.allow} {}

  [[nodiscard]] bool admits(std::uint32_t address) const {
    constexpr std::uint32_t kFirstUnicast = 0x01000000;    // Below it: "this network" (RFC 1122, 3.2.1.3).
    constexpr std::uint32_t kFirstMulticast = 0xE0000000;  // From it on: multicast, reserved and broadcast.
    if (address < kFirstUnicast || address >= kFirstMulticast || address == own_ || address == broadcast_) {
      return false;
    }
    return allow_.empty() || std::ranges::any_of(allow_, [&](const config::Subnet& allowed) {
             return allowed.contains(address);
           });
  }

 private:
  std::uint32_t own_;
  std::uint32_t broadcast_;
  std::span<const config::Subnet> allow_;
};

inline bool may_answer(const config::Network& network, std::uint32_t address) {
  return ClientPolicy{network}.admits(address);
}

}  // namespace margay::nf
