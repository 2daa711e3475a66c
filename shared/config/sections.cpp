#include "config/sections.hpp"

#include <fmt/format.h>
#include <sys/un.h>

#include <algorithm>

#include "config/fragments.hpp"
#include "config/network.hpp"
#include "config/peers.hpp"
#include "config/references.hpp"
#include "config/scalars.hpp"
#include "config/service.hpp"
#include "ring/format.hpp"

namespace margay::config {
namespace {

using Path = std::filesystem::path;

constexpr unsigned kMaxGroups = 1024;
constexpr unsigned kMaxRingBytes = 1U << 30U;
constexpr std::size_t kMaxSocketPathBytes = sizeof(sockaddr_un::sun_path) - 1;
static_assert(kMaxServices <= kMaxWorkersPerHost, "the default group is not checked against this limit");

Path read_socket_path(const Field& field, const Path& directory) {
  if (const std::string& text = field.text("the path of a file"); names_abstract_socket(text)) {
    if (text.size() == 1 || text.size() > kMaxSocketPathBytes)
      field.expected(fmt::format("a name of 1 to {} bytes after the @", kMaxSocketPathBytes - 1));
    return text;
  }
  Path path = field.file_in(directory);
  if (path.native().size() > kMaxSocketPathBytes) {
    field.expected(
        fmt::format("a socket path of at most {} bytes", kMaxSocketPathBytes),
        fmt::format("made absolute it has {}, so choose a shorter one, such as /run/margay/gpu0.sock",
                    path.native().size()));
  }
  return path;
}

IpEndpoint read_verbs_endpoint(const Field& field) {
  constexpr std::string_view kWanted = "an IPv4 ADDRESS:PORT, such as 198.19.0.1:7471";
  const IpEndpoint endpoint = field.parsed(parse_endpoint, kWanted);
  if (!endpoint.address.is_v4()) field.expected(kWanted, "the verbs link does not run over IPv6");
  if (!endpoint.address.is_unicast()) {
    field.expected("a specific unicast address", "give the address of the host's RDMA interface");
  }
  return endpoint;
}

Rdma read_rdma(const Field& map) {
  map.allow_keys({"rings_in", "flush", "mlx5dv", "gather", "traffic_class", "send_queue", "read_depth"});
  Rdma rdma;
  if (const auto field = map.find("rings_in")) rdma.rings_in = field->choice<RingsIn>({"gpu", "pinned"});
  if (const auto field = map.find("flush")) rdma.flush = field->choice<Flush>({"auto", "always", "never"});
  if (const auto field = map.find("mlx5dv")) rdma.mlx5dv = field->boolean();
  if (const auto field = map.find("gather")) rdma.gather = field->boolean();
  if (const auto field = map.find("traffic_class"))
    rdma.traffic_class = static_cast<std::uint8_t>(field->integer(0, 255));
  if (const auto field = map.find("send_queue")) rdma.send_queue = field->integer(5, 16384);
  if (const auto field = map.find("read_depth")) rdma.read_depth = field->integer(1, 128);
  return rdma;
}

Backend read_backend(const Field& field) {
  constexpr std::string_view kWanted = "auto, cuda or cpu";
  // The nearest word to it is the opposite of what was meant.
  if (lower_case(field.text(kWanted)) == "gpu") field.expected(kWanted, "the GPU's backend is cuda");
  return field.choice<Backend>({"auto", "cuda", "cpu"});
}

Host read_host(const Field& map, const Path& directory) {
  map.allow_keys({"name", "link", "endpoint", "backend", "device", "key_file", "max_dpus", "threads",
                  "lost_after", "stuck_after", "rdma"});
  Host host;
  host.where = map.where();
  host.name = map.require("name").name();
  host.link = map.require("link").choice<LinkKind>({"shm", "verbs"});
  if (const auto field = map.find("backend")) host.backend = read_backend(*field);
  if (const auto field = map.find("device")) host.device = field->integer(0, 1023);
  if (const auto field = map.find("key_file")) host.key_file = field->file_in(directory);
  if (const auto field = map.find("max_dpus")) host.max_dpus = field->integer(1, 64);
  if (const auto field = map.find("threads")) host.threads = field->integer(1, 1024);
  if (const auto field = map.find("stuck_after")) host.stuck_after = field->duration("10ms");
  if (const auto field = map.find("lost_after")) host.lost_after = field->duration("10ms");

  if (const auto field = map.find("rdma")) {
    if (host.link != LinkKind::kVerbs) field->fail("only a verbs link takes this key; remove it");
    host.rdma = read_rdma(*field);
  }

  if (host.link == LinkKind::kShm) {
    host.socket_path = read_socket_path(map.require("endpoint"), directory);
    return host;
  }
  host.address = read_verbs_endpoint(map.require("endpoint"));
  const Field backend = map.require("backend", "a verbs link needs cuda or cpu");
  if (host.backend == Backend::kAuto) backend.expected("cuda or cpu with a verbs link");
  host.key_file =
      map.require("key_file", "a verbs link needs a key, which `openssl rand -hex 32 > margay.key` makes")
          .file_in(directory);
  return host;
}

/// What a ring may refer to.
struct Names {
  Words services;
  Words hosts;

  explicit Names(const Config& config) {
    for (const Service& service : config.services) services.push_back(service.name);
    for (const Host& host : config.hosts) hosts.push_back(host.name);
  }
};

Rings read_rings(const Field& map, const Config& config, const Names& names) {
  map.allow_keys({"service", "host", "count", "bytes"});
  Rings rings;
  rings.where = map.where();
  rings.service = map.require("service").reference("service", names.services);
  rings.host = map.require("host").reference("host", names.hosts);
  if (const auto field = map.find("count")) rings.count = field->integer(1, kMaxWorkersPerHost);
  if (const auto field = map.find("bytes")) {
    const Service& service = config.services[rings.service];
    const unsigned bytes = field->size(
        ring::request_batch_bytes(1, promised_body(config.network, service)), kMaxRingBytes,
        service.fitted ? "a ring holds from one request up to 1GiB"
                       : fmt::format("a ring holds from one request (max_request is {}) up to 1GiB",
                                     service.max_request));
    rings.bytes = bytes - bytes % ring::kAlignment;
  }
  return rings;
}

Group read_group(const Field& map, const Config& config, const Names& names) {
  map.allow_keys({"lcore", "queue", "udp_ports", "rings"});
  Group group;
  group.where = map.where();
  if (config.network.stack == Stack::kDpdk || map.find("lcore"))
    group.lcore = map.require("lcore").integer(0, 65535);
  group.queue = map.require("queue").integer(0, kMaxGroups - 1);
  if (const auto field = map.find("udp_ports")) {
    for (const Field& item : field->items(kMaxServices)) group.udp_ports.push_back(read_udp_port(item));
  }
  for (const Field& item : map.require("rings").items(kMaxWorkersPerHost)) {
    group.rings.push_back(read_rings(item, config, names));
  }
  return group;
}

Group default_group(const Config& config, const Field& root) {
  Group group;
  group.where = root.where();
  for (std::size_t service = 0; service < config.services.size(); ++service) {
    for (std::size_t host = 0; host < config.hosts.size(); ++host) {
      group.rings.push_back({service, host, 1, std::nullopt, config.services[service].where});
    }
  }
  return group;
}

void check_top_level(const Field& root) {
  // The version comes first: another version's keys would only be called unknown.
  const auto version = root.find("version");
  if (version && version->parsed(parse_integer, "1") != 1) {
    version->expected("1", "this margay reads no other version");
  }
  // Keys that start with x- give anchors a place.
  root.allow_keys({"version", "idle", "metrics", "drain_delay", "network", "hosts", "services", "groups"},
                  "x-");
  static_cast<void>(root.require("version", "add \"version: 1\""));
}

}  // namespace

Config read_sections(const Field& root, const Path& directory) {
  check_top_level(root);
  Config config;
  config.directory = directory;
  if (const auto field = root.find("idle")) config.idle = field->choice<Idle>({"poll", "adaptive"});
  if (const auto field = root.find("metrics")) {
    config.metrics =
        field->parsed(parse_endpoint, "an ADDRESS:PORT, such as 127.0.0.1:9464 or \"[::1]:9464\"");
  }
  if (const auto field = root.find("drain_delay")) config.drain_delay = field->duration("0s");
  config.network = read_network(root.require("network"));

  const Field hosts = root.require("hosts");
  for (const Field& item : hosts.items(kMaxHosts)) config.hosts.push_back(read_host(item, directory));
  check_hosts(config.hosts, hosts);

  const Field services = root.require("services");
  for (const Field& item : services.items(kMaxServices))
    config.services.push_back(read_service(item, config));
  check_services(config.services, services);
  check_no_reply_loops(config, services);
  check_no_peer_loops(config, services);

  if (const auto groups = root.find("groups")) {
    const Names names{config};
    for (const Field& item : groups->items(kMaxGroups))
      config.groups.push_back(read_group(item, config, names));
    check_groups(config, *groups);
  } else {
    config.groups.push_back(default_group(config, root));
  }
  return config;
}

}  // namespace margay::config
