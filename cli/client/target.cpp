#include "client/target.hpp"

#include <net/if.h>

#include <algorithm>
#include <cstdio>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"
#include "core/udp.hpp"

namespace margay::client {
namespace {

using config::Framing;

unsigned interface_named(const std::optional<std::string>& name) {
  if (!name) return 0;
  if (const unsigned index = if_nametoindex(name->c_str())) return index;
  throw UsageError{"--interface: this machine has no interface {}", config::shown(*name)};
}

bool has_route(const IpAddress& address, unsigned interface) {
  try {
    return static_cast<bool>(connect_udp({address, 1}, interface));
  } catch (const Error&) {
    return false;
  }
}

/// The first address that this machine has a route to. With none, sending to the first will tell why.
IpAddress choose_address(const config::Network& network, Transport transport, unsigned interface) {
  // A DPDK port may own the other addresses, and it answers only UDP.
  std::vector<IpAddress> addresses =
      transport == Transport::kUdp ? std::vector<IpAddress>{} : network.linux_addresses;
  for (const IpNetwork& own : network.addresses) addresses.push_back(own.address);
  for (const IpAddress& address : addresses) {
    if (has_route(address.or_loopback(), interface)) return address.or_loopback();
  }
  return addresses.front().or_loopback();
}

const config::Service& service_named(const config::Config& config, std::string_view name,
                                     const std::string& file) {
  const auto service = std::ranges::find(config.services, name, &config::Service::name);
  if (service != config.services.end()) return *service;
  std::vector<std::string> names;
  for (const config::Service& each : config.services) names.push_back(each.name);
  if (name.empty()) throw UsageError{"name a service of {}: {}", in_quotes(file), listed(names)};
  throw UsageError{"{} has no service {}; name one of {}", in_quotes(file), config::shown(name),
                   listed(names)};
}

std::uint16_t port_of(const config::Service& service, Transport transport) {
  const std::optional<std::uint16_t> port = transport == Transport::kUdp   ? service.udp_port
                                            : transport == Transport::kTcp ? service.tcp_port
                                                                           : service.rdma_port;
  if (!port) throw UsageError{"the service {} has no {}_port", service.name, name_of(transport)};
  return *port;
}

Target from_config(const std::string& file, const TargetOptions& options) {
  const config::Config config = config::read_file(file);
  std::string_view name = options.target ? std::string_view{*options.target} : "";
  Target target;
  target.transport = take_scheme(name);
  const config::Service& service = service_named(config, name, file);
  if (!target.is_connected() && !service.udp_port)
    target.transport = service.tcp_port ? Transport::kTcp : Transport::kRdma;
  target.interface = interface_named(options.interface);
  target.address = {choose_address(config.network, target.transport, target.interface),
                    port_of(service, target.transport)};
  target.framing = service.framing;
  target.header_bytes = service.header_bytes;
  target.length_bytes = service.length_bytes;
  target.max_body = std::min<std::size_t>(service.max_body(), target.body_limit());
  target.one_way = options.one_way || !service.reply;
  if (!target.is_connected()) target.reply_to = service.reply_to;
  return target;
}

Framing framing_named(const std::optional<std::string>& name) {
  if (!name) return Framing::kMargay;
  for (const Framing framing : {Framing::kRaw, Framing::kSockperf, Framing::kMargay}) {
    if (config::lower_case(*name) == name_of(framing)) return framing;
  }
  throw UsageError{"--framing: {} is not raw, sockperf or margay", config::shown(*name)};
}

Destination destination_named(const std::optional<std::string>& word) {
  if (!word) return {.address = kDefaultAddress};
  if (const auto destination = parse_destination(*word)) return *destination;
  throw UsageError{
      "{} is not a HOST:PORT such as 127.0.0.1:7070, [::1]:7070, tcp://127.0.0.1:7070 or "
      "rdma://192.0.2.1:7071; "
      "to name a service, add --config FILE",
      config::shown(*word)};
}

Target from_address(const TargetOptions& options) {
  Target target{destination_named(options.target), 0, options.one_way, std::nullopt};
  target.framing = framing_named(options.framing);
  if (target.transport == Transport::kRdma && target.framing != Framing::kMargay)
    throw UsageError{"--framing: RDMA carries only the margay framing"};
  if (options.header_bytes && target.framing != Framing::kSockperf)
    throw UsageError{"--header-bytes is only for --framing sockperf"};
  if (options.length_bytes && (target.framing != Framing::kRaw || target.transport != Transport::kTcp))
    throw UsageError{"--length-bytes is only for --framing raw, with a tcp:// target"};
  if (target.framing != Framing::kMargay)
    target.header_bytes = target.framing == Framing::kRaw ? 0 : options.header_bytes.value_or(14);
  target.length_bytes = options.length_bytes.value_or(4);
  if (options.interface) target.interface = interface_named(options.interface);
  target.max_body = target.body_limit();
  return target;
}

bool needs_interface(const IpAddress& address) { return address.is_multicast() || address.is_link_local(); }

}  // namespace

Target resolve(const TargetOptions& options) {
  const Target target =
      options.config_file ? from_config(*options.config_file, options) : from_address(options);
  if (options.interface && target.transport == Transport::kRdma && !needs_interface(target.address.address))
    throw UsageError{
        "--interface: RDMA follows Linux's routes, so it takes one only for a link-local address"};
  return target;
}

void note_diverted_replies(const Target& target) {
  if (target.one_way || target.awaits_reply()) return;
  fmt::print(stderr, "note: no reply is awaited, since {}\n",
             target.reply_to ? "the service sends its replies to its reply_to, " + to_string(*target.reply_to)
                             : "a request to a multicast group is answered only to the service's reply_to");
}

const char* remedy_for_refusal(const Target& target) {
  return target.address == kDefaultAddress && target.transport != Transport::kRdma
             ? "; start a service with `margay serve`, or name another HOST:PORT"
             : "";
}

std::string with_remedy(const Failure& failure, const Target& target) {
  const std::string cause = failure.what();
  if (failure.fault() == Fault::kRefused) return cause + remedy_for_refusal(target);
  const bool lacks_interface =
      failure.fault() == Fault::kSystem && target.interface == 0 && needs_interface(target.address.address);
  return lacks_interface ? cause + "; name the way out with --interface" : cause;
}

const char* name_of(Framing framing) {
  if (framing == Framing::kRaw) return "raw";
  return framing == Framing::kSockperf ? "sockperf" : "margay";
}

void check_fits(const Target& target, std::size_t body_bytes, std::string_view what) {
  if (body_bytes <= target.max_body) return;
  const bool by_transport = target.max_body == target.body_limit();
  throw UsageError{"{} is too large: {} leaves {} bytes for a body{}", what,
                   by_transport ? target.limited_by() : "the service's max_request", target.max_body,
                   by_transport && !target.is_connected() ? "; a tcp:// target takes up to 16 MiB" : ""};
}

}  // namespace margay::client
