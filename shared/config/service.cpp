#include "config/service.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "config/fragments.hpp"
#include "config/network.hpp"
#include "config/peers.hpp"
#include "config/scalars.hpp"

namespace margay::config {
namespace {

constexpr unsigned kRocePort = 4791;
constexpr unsigned kMaxConnections = 1U << 20U;
constexpr std::int64_t kLeastBacklogBytes = 1 << 20;
constexpr std::int64_t kMostBacklogBytes = std::int64_t{1} << 40;

std::uint16_t read_any_port(const Field& field) {
  return static_cast<std::uint16_t>(field.integer(1, 65535));
}

void read_ports(const Field& map, Service& service) {
  if (const auto field = map.find("tcp_port")) service.tcp_port = read_any_port(*field);
  if (const auto field = map.find("rdma_port")) service.rdma_port = read_any_port(*field);
  if (!service.takes_connections() || map.find("udp_port"))
    service.udp_port = read_udp_port(map.require("udp_port", "add it, or a tcp_port or an rdma_port"));
}

std::string read_kernel(const Field& field, const std::filesystem::path& directory) {
  const std::string& text = field.text("a built-in kernel's name, or the path of a plug-in or a model");
  return names_file(text) ? field.file_in(directory).string() : field.name();
}

void read_framing(const Field& map, Service& service) {
  service.framing = map.require("framing").choice<Framing>({"raw", "sockperf", "margay"});
  if (service.framing == Framing::kSockperf) service.header_bytes = 14;
  if (service.framing == Framing::kMargay) service.header_bytes = 16;
  if (const auto field = map.find("header_bytes")) {
    if (service.framing != Framing::kSockperf)
      field->fail("only the sockperf framing takes this key; remove it");
    const auto bytes = field->parsed(parse_size, "14 or 16");
    if (bytes != 14 && bytes != 16) field->expected("14 or 16");
    service.header_bytes = static_cast<unsigned>(bytes);
  }
  if (const auto field = map.find("reply")) {
    if (service.framing != Framing::kRaw) field->fail("only the raw framing takes this key; remove it");
    service.reply = field->boolean();
  }
}

void read_connection_keys(const Field& map, Service& service) {
  if (service.rdma_port && service.framing != Framing::kMargay)
    map.require("rdma_port")
        .fail("RDMA clients use the margay framing; set `framing: margay`, or remove this");
  if (const auto field = map.find("length_bytes")) {
    if (service.framing != Framing::kRaw || !service.tcp_port)
      field->fail("only a service with the raw framing and a tcp_port takes this key; remove it");
    const auto bytes = field->parsed(parse_size, "2 or 4");
    if (bytes != 2 && bytes != 4) field->expected("2 or 4");
    service.length_bytes = static_cast<unsigned>(bytes);
  }
  const auto find_limit = [&](std::string_view key) {
    std::optional<Field> field = map.find(key);
    if (field && !service.takes_connections())
      field->fail("only a service with a tcp_port or an rdma_port takes this key; add one, or remove it");
    return field;
  };
  ConnectionLimits& limits = service.connections;
  if (const auto field = find_limit("max_connections")) limits.most = field->integer(1, kMaxConnections);
  if (const auto field = find_limit("idle_timeout")) limits.idle_timeout = field->duration("100ms");
  if (const auto field = find_limit("message_timeout")) limits.message_timeout = field->duration("100ms");
}

unsigned read_max_request(const Field& field, const Service& service, const Network& network) {
  const unsigned least = std::max(service.header_bytes, 1U);
  if (service.takes_connections())
    return field.size(least, kMaxMessage, "a message has at most 16MiB, the framing's header included");
  const unsigned most = largest_request(network);
  const auto bytes = field.parsed(parse_size, "a size in whole bytes, such as 1472 or 8KiB");
  std::string advice = "it is the UDP payload, the framing's header included";
  if (bytes > most && most < ring::kMaxBody)
    advice = fmt::format("a request may span eight fragments at MTU {}, so raise network.mtu", network.mtu);
  if (bytes > most) advice += "; with a tcp_port or an rdma_port it may be 16MiB";
  return field.size(least, most, advice);
}

void read_backlog_bytes(const Field& field, Service& service, const Network& network) {
  const std::int64_t least = std::max(kLeastBacklogBytes, std::int64_t{2} * service.max_request);
  const std::int64_t bytes = field.parsed(parse_size, "a size in whole bytes, such as 256MiB");
  if (bytes < least || bytes > kMostBacklogBytes) {
    field.expected(fmt::format("a size from {} bytes to 1024GiB", least),
                   "it must be at least 1MiB, and twice max_request");
  }
  service.backlog_bytes = static_cast<std::uint64_t>(bytes);
  // Datagrams are bounded by their count, which costs their path nothing more.
  if (service.udp_port) {
    service.backlog = static_cast<unsigned>(
        std::min<std::uint64_t>(service.backlog, service.backlog_bytes / max_datagram(network, service)));
  }
}

void read_feed_keys(const Field& map, Service& service, const Network& network) {
  for (const char* key : {"multicast", "reply_to"}) {
    if (const auto field = map.find(key); field && !service.udp_port)
      field->fail("only a service with a udp_port takes this key; add one, or remove it");
  }
  if (const auto field = map.find("multicast")) service.multicast = read_multicast(*field, network);
  if (const auto field = map.find("reply_to")) {
    if (!service.reply) field->fail("`reply: false` leaves nothing to send there; remove one of the two");
    service.reply_to = read_reply_to(*field, network);
  }
}

DispatchKey read_dispatch_key(const Field& map, const Service& service) {
  constexpr unsigned kMostKeyBytes = 64;
  constexpr unsigned kLastPlace = 1024;
  if (service.dispatch != Dispatch::kFlow) map.fail("it names a flow; add `dispatch: flow`, or remove it");
  map.allow_keys({"at", "bytes"});
  DispatchKey key{.bytes = map.require("bytes").integer(1, kMostKeyBytes)};
  if (const auto field = map.find("at")) key.at = field->integer(0, kLastPlace);
  if (key.at + key.bytes > service.max_body())
    map.fail(
        fmt::format("it ends at byte {}, and a body has at most {}", key.at + key.bytes, service.max_body()));
  return key;
}

RateLimit read_rate_limit(const Field& map) {
  constexpr unsigned kMostRate = 10'000'000;
  map.allow_keys({"per_second", "burst"});
  const unsigned rate = map.require("per_second").integer(1, kMostRate);
  const std::optional<Field> burst = map.find("burst");
  return {rate, burst ? burst->integer(1, kMostRate) : rate};
}

Express read_express(const Field& map) {
  constexpr unsigned kMostWorkers = 16;
  map.allow_keys({"workers", "max_body"});
  Express express;
  if (const auto field = map.find("workers")) express.workers = field->integer(0, kMostWorkers);
  if (const auto field = map.find("max_body")) express.max_body = field->integer(1, Express::kMostBody);
  return express;
}

void read_kernel_keys(const Field& map, Service& service, const std::filesystem::path& directory) {
  for (const char* key : {"tick", "peers"}) {
    if (const auto field = map.find(key); field && names_model(service.kernel))
      field->fail("only a kernel has a use for this key, and not a model; remove it");
  }
  if (const auto field = map.find("dispatch_key")) service.dispatch_key = read_dispatch_key(*field, service);
  if (const auto field = map.find("tick")) service.tick = field->duration("1ms");
  if (const auto field = map.find("peers"); field && !field->is_blank())
    service.peers = read_peers(*field, service, directory);
}

}  // namespace

std::uint16_t read_udp_port(const Field& field) {
  const std::uint16_t port = read_any_port(field);
  if (port == kRocePort)
    field.expected("a free UDP port", "the NIC takes this one for RoCE, so choose another");
  return port;
}

Service read_service(const Field& map, const Config& config) {
  map.allow_keys({"name",          "udp_port",
                  "tcp_port",      "rdma_port",
                  "kernel",        "framing",
                  "header_bytes",  "length_bytes",
                  "reply",         "max_request",
                  "batch",         "backlog",
                  "backlog_bytes", "max_connections",
                  "idle_timeout",  "message_timeout",
                  "dispatch",      "timeout",
                  "idempotent",    "multicast",
                  "reply_to",      "args",
                  "dispatch_key",  "tick",
                  "peers",         "rate_limit",
                  "express"});
  Service service;
  service.where = map.where();
  service.name = map.require("name").name();
  read_ports(map, service);
  service.kernel = read_kernel(map.require("kernel"), config.directory);
  read_framing(map, service);
  read_connection_keys(map, service);
  const Network& network = config.network;
  service.max_request =
      network.stack == Stack::kDpdk && service.udp_port ? network.frame_payload() : ring::kMaxBody;
  if (const auto field = map.find("max_request")) {
    service.max_request = read_max_request(*field, service, network);
  } else if (names_model(service.kernel) && service.takes_connections()) {
    service.fitted = true;
    service.max_request = kMaxMessage;
  }
  if (const auto field = map.find("batch")) service.batch = field->integer(1, ring::kMaxBatch);
  if (const auto field = map.find("express"); field && !field->is_blank())
    service.express = read_express(*field);
  if (const auto field = map.find("backlog")) service.backlog = field->integer(1, 65536);
  if (const auto field = map.find("backlog_bytes")) read_backlog_bytes(*field, service, network);
  if (const auto field = map.find("dispatch"))
    service.dispatch = field->choice<Dispatch>({"least_loaded", "flow"});
  if (const auto field = map.find("timeout")) service.timeout = field->duration("1us");
  if (const auto field = map.find("idempotent")) service.idempotent = field->boolean();
  if (const auto field = map.find("rate_limit")) service.rate_limit = read_rate_limit(*field);
  read_feed_keys(map, service, network);
  read_kernel_keys(map, service, config.directory);
  if (const auto field = map.find("args"); field && !field->is_blank()) {
    for (const Field& argument : field->members()) {
      service.args[argument.key()] = {argument.text("a single value"), argument.where()};
    }
  }
  return service;
}

}  // namespace margay::config
