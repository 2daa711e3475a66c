#pragma once

#include "edge/dpdk/headers.hpp"
#include "edge/dpdk/interface.hpp"
#include "edge/dpdk/next_hops.hpp"

namespace margay::nf {

/// Turns replies towards their service's `reply_to`. A reply is made by turning its request around, so this
/// makes the request look as if the collector had sent it.
class Collectors {
 public:
  /// Services send from this UDP port and those after it, which Linux does not hand out by default.
  static constexpr std::uint16_t kFirstSourcePort = 61000;

  Collectors(const config::Config& config, const Interface& self, const NextHops& next_hops);

  [[nodiscard]] bool empty() const { return routes_.empty(); }
  /// Rewrites the headers of a request to that service. False if the next hop's MAC address is unknown.
  [[nodiscard]] bool readdress(std::byte* frame, std::uint32_t service) const {
    const Route& route = routes_[service];
    std::memcpy(frame, route.headers.data(), route.headers.size());
    if (!route.hop) return true;
    const std::optional<config::MacAddress> mac = next_hops_.mac(*route.hop);
    if (mac) store(frame + mac->size(), *mac);
    return mac.has_value();
  }

 private:
  struct Route {
    std::array<std::byte, 64> headers{};
    std::optional<std::size_t> hop;  ///< None for a group, whose MAC address is in the headers.
  };

  const NextHops& next_hops_;
  std::vector<Route> routes_;  ///< By service, up to the last that has a `reply_to`.
};

}  // namespace margay::nf
