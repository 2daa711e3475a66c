#pragma once

#include <algorithm>
#include <bitset>
#include <vector>

#include "base/ip.hpp"

namespace margay::nf {

/// Recognises what this program sent, or what claims so. One such datagram could otherwise pass between `raw`
/// services for ever.
class OwnTraffic {
 public:
  /// Every service listens at each of `addresses`.
  explicit OwnTraffic(std::vector<IpAddress> addresses) : addresses_{std::move(addresses)} {}

  void add_service(std::uint16_t port) {
    source_ports_.set(port);
    service_ports_.set(port);
  }
  /// A wildcard may come to stand for the collector's address too, as when that is a floating one.
  void add_results(std::uint16_t source_port, const IpEndpoint& collector) {
    source_ports_.set(source_port);
    results_.emplace_back(source_port, collector);
  }

  [[nodiscard]] bool includes(const IpEndpoint& sender, const IpEndpoint& destination) const {
    if (!source_ports_[sender.port]) return false;
    return (service_ports_[sender.port] && std::ranges::count(addresses_, sender.address) > 0) ||
           std::ranges::count(results_, std::pair{sender.port, destination}) > 0;
  }

 private:
  std::bitset<1U << 16U> source_ports_;
  std::bitset<1U << 16U> service_ports_;
  std::vector<IpAddress> addresses_;
  std::vector<std::pair<std::uint16_t, IpEndpoint>> results_;
};

}  // namespace margay::nf
