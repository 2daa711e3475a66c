#pragma once

#include <algorithm>

#include "config/config.hpp"

namespace margay::nf {

/// Every unicast IPv4 address but two.
struct Ipv4Clients {
  [[nodiscard, gnu::always_inline]] bool include(const IpAddress& address) const {
    return address.is_unicast_v4() && address.as_v4() != own && address.as_v4() != broadcast;
  }

  std::uint32_t own = 0;
  std::uint32_t broadcast = 0;
};

/// Who may be served and answered: one machine, inside `network.allow`. On a DPDK port it must be another
/// machine, while Linux lets a client share the server's address.
class ClientPolicy {
 public:
  explicit ClientPolicy(const config::Network& network) : network_{network} {
    if (network.stack == config::Stack::kDpdk) own_ = network.addresses;
    for (const IpNetwork& own : own_) {
      if (!own.address.is_v4()) continue;
      ++own_v4_;
      ipv4_clients_ = {own.address.as_v4(), own.broadcast().as_v4()};
    }
    reread_config();
  }

  void reread_config() { refuses_no_more_v4_ = own_v4_ <= 1 && network_.allow.empty(); }

  /// The same as `admits_by_lists`, if `reread_config` has followed each change of `network.allow`.
  [[nodiscard]] bool admits(const IpAddress& address) const {
    if (address.is_v4() && refuses_no_more_v4_) [[likely]]
      return ipv4_clients_.include(address);
    return admits_by_lists(address);
  }
  /// Whether it admits just `ipv4_clients`, over IPv4.
  [[nodiscard]] bool ipv4_needs_no_list() const { return refuses_no_more_v4_; }
  [[nodiscard]] Ipv4Clients ipv4_clients() const { return ipv4_clients_; }

  [[nodiscard]] bool is_one_other_machine(const IpAddress& address) const {
    return address.is_unicast() && std::ranges::none_of(own_, [&](const IpNetwork& own) {
             return address == own.address || address == own.broadcast();
           });
  }

  [[nodiscard, gnu::noinline]] bool admits_by_lists(IpAddress address) const {
    const auto holds_it = [&](const IpNetwork& allowed) { return allowed.contains(address); };
    return is_one_other_machine(address) &&
           (network_.allow.empty() || std::ranges::any_of(network_.allow, holds_it));
  }

 private:
  const config::Network& network_;
  std::span<const IpNetwork> own_;
  Ipv4Clients ipv4_clients_;
  unsigned own_v4_ = 0;
  bool refuses_no_more_v4_ = false;
};

}  // namespace margay::nf
