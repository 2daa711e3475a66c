#include "group/listeners.hpp"

#include "config/connection_addresses.hpp"

namespace margay::nf {

Listeners::Listeners(const config::Config& config) : tcp(config.groups.size()) {
  const auto first = std::ranges::find_if(config.services, &config::Service::takes_connections);
  if (first == config.services.end()) return;
  const std::vector<LocalAddress> addresses = config::connection_addresses(config.network);
  if (addresses.empty()) {
    throw UsageError{
        "{}: Linux serves the TCP and RDMA clients of service {}, and it does not hold {}; name an address "
        "of its own in network.linux_address",
        config.network.where, first->name, addresses_text(config.network.addresses)};
  }
  for (const config::Service& service : config.services) doors.emplace_back(config.network, service);
  tcp = listen_on_tcp(config, addresses);
  for (const config::Service& service : config.services) {
    if (!service.rdma_port || rdma) continue;
    try {
      static_cast<void>(verbs::CmChannel{});
    } catch (const Error& error) {
      throw Error{"service {} has an rdma_port: {}", service.name, error.what()};
    }
    rdma.emplace(config, addresses, doors);
  }
}

}  // namespace margay::nf
