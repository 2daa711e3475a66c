#include "client/target.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/reader.hpp"
#include "config/scalars.hpp"

namespace margay::client {
namespace {

using config::Framing;

Target from_config(const TargetOptions& options) {
  const config::Config config = config::read_file(*options.config_file);
  const auto service = std::ranges::find(config.services, options.target, &config::Service::name);
  if (service == config.services.end()) {
    std::vector<std::string> names;
    for (const config::Service& each : config.services) names.push_back(each.name);
    throw UsageError{"{} has no service {}; name one of {}", in_quotes(*options.config_file),
                     config::shown(options.target), listed(names)};
  }
  return {.address = {config.network.addresses.front().address.or_loopback(), service->udp_port},
          .framing = service->framing,
          .header_bytes = service->header_bytes,
          .max_body = service->max_body(),
          .one_way = options.one_way || !service->reply};
}

Framing framing_named(const std::optional<std::string>& name) {
  if (!name) throw UsageError{"give the service's --framing: raw, sockperf or margay"};
  for (const Framing framing : {Framing::kRaw, Framing::kSockperf, Framing::kMargay}) {
    if (config::lower_case(*name) == name_of(framing)) return framing;
  }
  throw UsageError{"--framing: {} is not raw, sockperf or margay", config::shown(*name)};
}

Target from_address(const TargetOptions& options) {
  const auto address = config::parse_endpoint(options.target);
  if (!address) {
    throw UsageError{"{} is not an IPv4 ADDRESS:PORT; to name a service, add --config FILE",
                     config::shown(options.target)};
  }
  const Framing framing = framing_named(options.framing);
  std::size_t header_bytes = framing == Framing::kMargay ? 16 : 0;
  if (framing == Framing::kSockperf) {
    header_bytes = options.header_bytes.value_or(14);
  } else if (options.header_bytes) {
    throw UsageError{"--header-bytes is only for --framing sockperf"};
  }
  return {*address, framing, header_bytes, kMaxDatagram - header_bytes, options.one_way};
}

}  // namespace

Target resolve(const TargetOptions& options) {
  return options.config_file ? from_config(options) : from_address(options);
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
