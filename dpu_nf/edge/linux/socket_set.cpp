#include "edge/linux/socket_set.hpp"

#include "edge/linux/lost_fragments.hpp"

#include <netinet/udp.h>

#include <algorithm>
#include <set>

#include "base/errors.hpp"
#include "config/steering.hpp"
#include "edge/listening.hpp"

namespace margay::nf {
namespace {

/// Linux caps it at net.core.rmem_max or wmem_max, and then doubles it for its own records.
constexpr int kBufferBytes = 4 << 20;
/// As the DPDK stack's frames have. Linux's default of 1 would stop at the first router.
constexpr int kMulticastHops = 64;

void enlarge(const UdpSocket& socket, int buffer) {
  if (!socket.try_option(SOL_SOCKET, buffer, kBufferBytes))
    throw Error{"cannot size a socket's buffer: {}", errno_text()};
}

IpAddress wildcard_like(const IpAddress& other) { return other.is_v4() ? IpAddress::v4(0) : IpAddress{}; }

}  // namespace

SocketSet::SocketSet(const config::Config& config, std::span<const std::size_t> services)
    : config_{config}, groups_(config.groups.size()) {
  raise_descriptor_limit();
  for (const std::size_t service : services) {
    const std::optional<std::uint16_t> port = config.services[service].udp_port;
    if (!port) continue;
    own_traffic_.add_service(*port);
    for (const IpNetwork& own : config.network.addresses) listen(service, {own.address, *port});
    // Every socket that joins a group gets a copy of its datagrams, so only one may.
    const config::Queues queues = config::queues_of(config, config.services[service]);
    std::size_t turn = 0;
    for (const IpAddress& group : config.services[service].multicast)
      join(service, {group, *port}, queues[turn++ % queues.size()]);
  }
  // Last, so that Linux picks no port for them that a service is yet to bind.
  for (GroupSockets& group : groups_) group.collectors.resize(config.services.size());
  for (const std::size_t service : services) {
    const std::optional<IpEndpoint>& collector = config.services[service].reply_to;
    if (!collector) continue;
    for (const unsigned queue : config::queues_of(config, config.services[service]))
      groups_[queue].collectors[service] = path_to_collector(service, *collector);
  }
}

void SocketSet::exchange(SocketSet& added, std::span<const std::size_t> removed) {
  static_cast<void>(counters());
  const std::scoped_lock lock{drops_mutex_};
  const auto is_removed = [&](const UdpSocket* socket) {
    return std::ranges::count(removed, socket->service) > 0;
  };
  for (const auto list : {&SocketSet::listeners_, &SocketSet::senders_}) {
    std::list<UdpSocket>& own = this->*list;
    own.splice(own.end(), added.*list);
    for (auto next = own.begin(); next != own.end();) {
      if (const auto each = next++; is_removed(&*each)) (added.*list).splice((added.*list).end(), own, each);
    }
  }
  own_traffic_ = OwnTraffic{own_addresses()};
  for (const UdpSocket& socket : listeners_) own_traffic_.add_service(socket.local.port);
  for (std::size_t queue = 0; queue < groups_.size(); ++queue) {
    GroupSockets& group = groups_[queue];
    const GroupSockets& more = added.groups_[queue];
    std::erase_if(group.listeners, is_removed);
    group.listeners.insert(group.listeners.end(), more.listeners.begin(), more.listeners.end());
    group.collectors.resize(more.collectors.size());
    for (std::size_t service = 0; service < group.collectors.size(); ++service) {
      ReturnPath& path = group.collectors[service];
      if (path.socket == nullptr || is_removed(path.socket)) path = more.collectors[service];
      if (path.socket != nullptr) own_traffic_.add_results(path.socket->bound_port(), path.peer.endpoint());
    }
  }
}

std::vector<LocalAddress> SocketSet::served_like(const IpAddress& other) const {
  const config::Network& network = config_.network;
  std::vector<LocalAddress> served;
  for (const LocalAddress& local : machine_) {
    const IpAddress& address = local.network.address;
    if (!address.same_family(other)) continue;
    // One address on lo stands for all of 127.0.0.0/8.
    const auto stands_for_it = [&](const IpNetwork& own) {
      return own.address == address || (own.address.is_loopback() && local.network.contains(own.address));
    };
    if (network.lists(wildcard_like(other)) || std::ranges::any_of(network.addresses, stands_for_it))
      served.push_back(local);
  }
  return served;
}

std::vector<IpAddress> SocketSet::own_addresses() const {
  std::vector<IpAddress> addresses;
  for (const IpNetwork& own : config_.network.addresses) {
    if (!own.address.is_wildcard()) {
      addresses.push_back(own.address);
      continue;
    }
    for (const LocalAddress& local : served_like(own.address)) addresses.push_back(local.network.address);
  }
  return addresses;
}

UdpSocket& SocketSet::open_listener(const IpEndpoint& local, std::size_t service, unsigned queue) {
  UdpSocket& socket = listeners_.emplace_back(local, service);
  groups_[queue].listeners.push_back(&socket);
  enlarge(socket, SO_RCVBUF);
  enlarge(socket, SO_SNDBUF);
  // Without these two, datagrams come singly, and those for others' groups are read and then refused.
  static_cast<void>(socket.try_option(IPPROTO_UDP, UDP_GRO, 1));
  static_cast<void>(local.address.is_v4() ? socket.try_option(IPPROTO_IP, IP_MULTICAST_ALL, 0)
                                          : socket.try_option(IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0));
  if (local.address.is_wildcard())
    socket.set_ip_option(IP_PKTINFO, IPV6_RECVPKTINFO, 1, "ask for each datagram's destination");
  return socket;
}

void SocketSet::bind(const UdpSocket& socket, unsigned interface) const {
  if (const int cause = socket.bind(interface); cause != 0) {
    throw Error{"cannot serve {} on {}: {}; {}", config_.services[socket.service].name,
                to_string(socket.local), errno_text(cause), remedy_for_bind(cause, socket.local.address)};
  }
}

void SocketSet::listen(std::size_t service, const IpEndpoint& endpoint) {
  const IpAddress& address = endpoint.address;
  unsigned interface = 0;
  for (const LocalAddress& local : machine_) {
    if (local.network.address == address) {
      interface = local.interface;
    } else if (local.network.broadcast() == address) {
      throw UsageError{"{}: {} is the broadcast address of {}; choose this machine's own",
                       config_.network.where, to_string(address), to_string(local.network)};
    }
  }
  if (address.is_link_local() && interface == 0) {
    throw Error{"no interface has the address {}; choose one that `ip address` shows", to_string(address)};
  }

  const config::Service& plan = config_.services[service];
  const config::Queues queues = config::queues_of(config_, plan);
  for (const unsigned queue : queues) {
    const UdpSocket& socket = open_listener(endpoint, service, queue);
    // The first shares the port only once it has it. Otherwise a second margay-nf would quietly take half of
    // the flows, and not be told that the port is in use.
    const bool first = queue == queues.front();
    if (!first) socket.share_port();
    bind(socket, interface);
    if (first && (queues.size() > 1 || !plan.multicast.empty())) socket.share_port();
  }
}

void SocketSet::join(std::size_t service, const IpEndpoint& endpoint, unsigned queue) {
  const IpAddress& group = endpoint.address;
  std::set<unsigned> interfaces;
  for (const LocalAddress& local : served_like(group)) interfaces.insert(local.interface);
  if (interfaces.empty()) {
    throw Error{"cannot join {}: no interface has an {} address", to_string(group), group.family_name()};
  }
  // A socket for each interface, since one may join only a few groups (net.ipv4.igmp_max_memberships).
  for (const unsigned interface : interfaces) {
    const UdpSocket& socket = open_listener(endpoint, service, queue);
    socket.share_port();
    // The sockets of other interfaces must not get copies. Over IPv6, only this keeps them apart.
    if (!socket.try_option(SOL_SOCKET, SO_BINDTOIFINDEX, interface) ||
        !socket.try_option(SOL_SOCKET, SO_REUSEADDR, 1))
      throw Error{"cannot set up a socket for {}: {}", to_string(group), errno_text()};
    bind(socket, interface);
    group_req membership{.gr_interface = interface, .gr_group = {}};
    const SocketName name{socket.local};
    std::memcpy(&membership.gr_group, name.get(), name.size());
    if (!socket.try_option(group.is_v4() ? IPPROTO_IP : IPPROTO_IPV6, MCAST_JOIN_GROUP, membership)) {
      const std::string cause = errno_text();
      throw Error{"cannot join {} on interface {}: {}", to_string(group), interface, cause};
    }
  }
}

ReturnPath SocketSet::path_to_collector(std::size_t service, const IpEndpoint& collector) {
  const config::Service& plan = config_.services[service];
  if (std::ranges::count(config_.services, collector.port, &config::Service::udp_port) > 0 &&
      std::ranges::count(own_addresses(), collector.address) > 0) {
    throw UsageError{
        "{}: reply_to: a service listens at {}, so replies would loop back in; choose another port",
        plan.where, to_string(collector)};
  }

  // A served address on the collector's network is the source. With none, the routing table chooses.
  const bool needs_interface = collector.address.is_multicast() || collector.address.is_link_local();
  std::optional<LocalAddress> source;
  if (!config_.network.lists(wildcard_like(collector.address))) {
    for (const LocalAddress& local : served_like(collector.address)) {
      const bool fits = needs_interface ? !source || source->network.address.is_loopback()
                                        : !source && local.network.contains(collector.address);
      if (fits) source = local;
    }
  }
  if (collector.address.is_link_local() && !source) {
    throw UsageError{"{}: reply_to: {} is link-local, so network.address must name an address on its link",
                     plan.where, to_string(collector.address)};
  }

  const unsigned interface = source ? source->interface : 0;
  const bool names_source = source && !collector.address.is_link_local();
  UdpSocket& socket = senders_.emplace_back(
      IpEndpoint{names_source ? source->network.address : wildcard_like(collector.address), 0}, service);
  enlarge(socket, SO_SNDBUF);
  if (collector.address.is_multicast()) {
    socket.set_ip_option(IP_MULTICAST_TTL, IPV6_MULTICAST_HOPS, kMulticastHops, "set the hops of multicast");
    // Over IPv4, the source address chooses the interface.
    if (!collector.address.is_v4())
      socket.set_ip_option(0, IPV6_MULTICAST_IF, static_cast<int>(interface), "choose an interface");
  }
  bind(socket, interface);
  own_traffic_.add_results(socket.bound_port(), collector);
  return {.socket = &socket, .asked = {}, .peer = SocketName{collector, interface}};
}

PortCounters SocketSet::counters() const {
  const std::scoped_lock lock{drops_mutex_};
  for (const UdpSocket& socket : listeners_) {
    const std::uint32_t drops = socket.drops();
    drops_ += drops - std::exchange(socket.drops_seen, drops);
  }
  return {.missed = drops_, .has_mbufs = false, .reassembly_failures = reassembly_failures()};
}

}  // namespace margay::nf
