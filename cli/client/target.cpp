#include "client/target.hpp"

#include <net/if.h>

#include <algorithm>
#include <cstdio>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "client/io.hpp"
#include "client/peer.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"

namespace margay::client {
namespace {

using config::Framing;

unsigned interface_named(const std::optional<std::string>& name) {
  if (!name) return 0;
  if (const unsigned index = if_nametoindex(name->c_str())) return index;
  throw UsageError{"--interface: this machine has no interface {}", config::shown(*name)};
}

/// The first address that this machine has a route to. With none, sending to the first will tell why.
IpEndpoint choose_address(const config::Network& network, std::uint16_t port, unsigned interface) {
  for (const IpNetwork& own : network.addresses) {
    if (const IpEndpoint address{own.address.or_loopback(), port}; has_route(address, interface))
      return address;
  }
  return {network.addresses.front().address.or_loopback(), port};
}

Target from_config(const std::string& file, const TargetOptions& options) {
  const config::Config config = config::read_file(file);
  const auto service =
      std::ranges::find(config.services, options.target.value_or(""), &config::Service::name);
  if (service == config.services.end()) {
    std::vector<std::string> names;
    for (const config::Service& each : config.services) names.push_back(each.name);
    if (!options.target) throw UsageError{"name a service of {}: {}", in_quotes(file), listed(names)};
    throw UsageError{"{} has no service {}; name one of {}", in_quotes(file), config::shown(*options.target),
                     listed(names)};
  }
  const unsigned interface = interface_named(options.interface);
  return {.address = choose_address(config.network, service->udp_port.value_or(0), interface),
          .interface = interface,
          .framing = service->framing,
          .header_bytes = service->header_bytes,
          .max_body = service->max_body(),
          .one_way = options.one_way || !service->reply,
          .reply_to = service->reply_to};
}

Framing framing_named(const std::optional<std::string>& name) {
  if (!name) return Framing::kMargay;
  for (const Framing framing : {Framing::kRaw, Framing::kSockperf, Framing::kMargay}) {
    if (config::lower_case(*name) == name_of(framing)) return framing;
  }
  throw UsageError{"--framing: {} is not raw, sockperf or margay", config::shown(*name)};
}

SocketName peer_named(const std::optional<std::string>& word) {
  if (!word) return SocketName{kDefaultAddress};
  if (const auto peer = parse_peer(*word)) return *peer;
  throw UsageError{
      "{} is not a HOST:PORT such as 127.0.0.1:7070 or [::1]:7070; to name a service, add --config FILE",
      config::shown(*word)};
}

Target from_address(const TargetOptions& options) {
  const SocketName peer = peer_named(options.target);
  const Framing framing = framing_named(options.framing);
  std::size_t header_bytes = framing == Framing::kMargay ? 16 : 0;
  if (framing == Framing::kSockperf) {
    header_bytes = options.header_bytes.value_or(14);
  } else if (options.header_bytes) {
    throw UsageError{"--header-bytes is only for --framing sockperf"};
  }
  return {.address = peer.endpoint(),
          .interface = options.interface ? interface_named(options.interface) : peer.interface(),
          .framing = framing,
          .header_bytes = header_bytes,
          .max_body = kMaxDatagram - header_bytes,
          .one_way = options.one_way,
          .reply_to = std::nullopt};
}

}  // namespace

Target resolve(const TargetOptions& options) {
  return options.config_file ? from_config(*options.config_file, options) : from_address(options);
}

void note_diverted_replies(const Target& target) {
  if (target.one_way || target.awaits_reply()) return;
  fmt::print(stderr, "note: no reply is awaited, since {}\n",
             target.reply_to ? "the service sends its replies to its reply_to, " + to_string(*target.reply_to)
                             : "a request to a multicast group is answered only to the service's reply_to");
}

const char* remedy_for_refusal(const Target& target) {
  return target.address == kDefaultAddress
             ? "; start a service with `margay serve`, or name another HOST:PORT"
             : "";
}

const char* name_of(Framing framing) {
  if (framing == Framing::kRaw) return "raw";
  return framing == Framing::kSockperf ? "sockperf" : "margay";
}

void check_fits(const Target& target, std::size_t body_bytes, std::string_view what) {
  if (body_bytes <= target.max_body) return;
  const bool by_udp = target.max_body + target.header_bytes == kMaxDatagram;
  throw UsageError{"{} is too large: {} leaves {} bytes for a body", what,
                   by_udp ? "a UDP datagram" : "the service's max_request", target.max_body};
}

}  // namespace margay::client
