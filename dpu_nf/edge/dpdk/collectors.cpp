#include "edge/dpdk/collectors.hpp"

#include "edge/dpdk/frame_writer.hpp"
#include "edge/dpdk/multicast.hpp"

namespace margay::nf {

Collectors::Collectors(const config::Config& config, const Interface& self, const NextHops& next_hops)
    : next_hops_{next_hops} {
  std::uint16_t port = kFirstSourcePort;
  for (std::size_t index = 0; index < config.services.size(); ++index) {
    const config::Service& service = config.services[index];
    if (!service.reply_to) continue;
    routes_.resize(index + 1);
    Route& route = routes_.back();
    const IpAddress& collector = service.reply_to->address;
    if (!collector.is_multicast()) route.hop = next_hops.towards(collector);
    // Whatever the collector sends back must not become a request.
    while (std::ranges::count(config.services, port, &config::Service::udp_port) > 0) ++port;
    PacketWriter{route.headers.data(),
                 route.hop ? config::MacAddress{} : group_mac(collector),
                 self.mac,
                 {.source = collector, .destination = self.source_for(collector), .protocol = IPPROTO_UDP}}
        .put16(service.reply_to->port)
        .put16(port++);
  }
}

}  // namespace margay::nf
