#pragma once

#include <strings.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/idle.hpp"
#include "base/ip.hpp"

/// The YAML file as plain values, with defaults filled in, paths absolute and references resolved.
namespace margay::config {

/// "FILE:LINE", for errors that only a running program can find.
using Location = std::string;

enum class Stack : std::uint8_t { kDpdk, kLinux };
enum class LinkKind : std::uint8_t { kShm, kVerbs };
enum class Backend : std::uint8_t { kAuto, kCuda, kCpu };
enum class Framing : std::uint8_t { kRaw, kSockperf, kMargay };
enum class Dispatch : std::uint8_t { kLeastLoaded, kFlow };
enum class Isolate : std::uint8_t { kAuto, kOn, kOff };

using MacAddress = std::array<std::uint8_t, 6>;

struct Network {
  Stack stack = Stack::kDpdk;
  std::vector<IpNetwork> addresses;  ///< At least one.
  // From here to `isolate`, only the dpdk stack has a use for them.
  std::vector<IpAddress> linux_addresses;  ///< More places for TCP and RDMA, which Linux serves.
  std::vector<IpAddress> gateways;         ///< At most one of each family.
  std::string port = "0";                  ///< A DPDK port number or device name.
  std::optional<MacAddress> mac;
  unsigned mtu = 1500;
  std::optional<std::uint16_t> vlan;
  Isolate isolate = Isolate::kAuto;
  std::vector<IpNetwork> allow;  ///< Empty allows any client.
  Location where;

  [[nodiscard]] bool lists(const IpAddress& address) const {
    return std::ranges::count(addresses, address, &IpNetwork::address) > 0;
  }
  [[nodiscard]] bool has_family_of(const IpAddress& address) const {
    return std::ranges::any_of(addresses,
                               [&](const IpNetwork& own) { return own.address.same_family(address); });
  }
  [[nodiscard]] bool has_ipv4() const { return has_family_of(IpAddress::v4(0)); }
  [[nodiscard]] bool has_ipv6() const { return has_family_of(IpAddress{}); }
  /// Whether a frame reaches that address with no router.
  [[nodiscard]] bool is_on_link(const IpAddress& address) const {
    return address.is_link_local() ||
           std::ranges::any_of(addresses, [&](const IpNetwork& own) { return own.contains(address); });
  }
  [[nodiscard]] std::optional<IpAddress> gateway_for(const IpAddress& address) const {
    for (const IpAddress& gateway : gateways) {
      if (gateway.same_family(address)) return gateway;
    }
    return std::nullopt;
  }
  /// The UDP payload that fits one frame, in every family that is served.
  [[nodiscard]] unsigned frame_payload() const { return mtu - (has_ipv6() ? 48 : 28); }
};

enum class RingsIn : std::uint8_t { kGpu, kPinned };
enum class Flush : std::uint8_t { kAuto, kAlways, kNever };

/// The settings of a verbs link. The devices' limits cap the depths.
struct Rdma {
  bool operator==(const Rdma&) const = default;

  RingsIn rings_in = RingsIn::kGpu;  ///< For the cuda backend.
  Flush flush = Flush::kAuto;
  bool mlx5dv = true;
  bool gather = true;
  std::optional<std::uint8_t> traffic_class;
  unsigned send_queue = 256;
  std::optional<unsigned> read_depth;
};

/// Whether an shm `endpoint` is a name in Linux's abstract namespace, where a socket has no file.
inline bool names_abstract_socket(const std::string& endpoint) { return endpoint.starts_with('@'); }

struct Host {
  std::string name;
  LinkKind link = LinkKind::kShm;
  std::filesystem::path socket_path;  ///< The endpoint of an shm link: absolute, or @NAME.
  IpEndpoint address;                 ///< The endpoint of a verbs link, which is IPv4.
  Backend backend = Backend::kAuto;
  unsigned device = 0;
  std::optional<std::filesystem::path> key_file;
  unsigned max_dpus = 1;
  std::optional<unsigned> threads;  ///< Most threads that the CPU backend runs.
  Rdma rdma;
  std::chrono::nanoseconds lost_after = std::chrono::seconds{1};
  std::chrono::nanoseconds stuck_after = std::chrono::seconds{30};
  Location where;
};

/// One entry of a service's `args`, as written. The kernel decides its type.
struct Argument {
  std::string text;
  Location where;
};

inline bool names_model(const std::string& kernel) {
  constexpr std::string_view kEnding = ".onnx";
  return kernel.size() >= kEnding.size() &&
         strcasecmp(&kernel[kernel.size() - kEnding.size()], kEnding.data()) == 0;
}

/// Whether a `kernel` is the path of a plug-in or a model, and not the name of a built-in.
inline bool names_file(const std::string& kernel) {
  return kernel.find('/') != std::string::npos || kernel.ends_with(".so") || names_model(kernel);
}

/// The most bytes in a request or a reply on a connection, the framing's header included.
inline constexpr unsigned kMaxMessage = 16U << 20U;

/// What a service allows its clients over TCP and RDMA.
struct ConnectionLimits {
  unsigned most = 16384;  ///< Over all groups.
  std::chrono::nanoseconds idle_timeout = std::chrono::minutes{10};
  std::chrono::nanoseconds message_timeout = std::chrono::seconds{30};
};

enum class PeerProtocol : std::uint8_t { kMemcached, kRedis, kMargay, kUdp };

/// A server that a service's kernel may ask.
struct Peer {
  std::string name;
  PeerProtocol protocol = PeerProtocol::kMemcached;
  IpEndpoint address;
  bool by_tcp = true;
  std::chrono::nanoseconds timeout = std::chrono::seconds{1};
  std::optional<std::filesystem::path> password_file;
  Location where;
};

/// The bytes of a body that name its flow.
struct DispatchKey {
  bool operator==(const DispatchKey&) const = default;

  unsigned at = 0;
  unsigned bytes = 0;
};

/// What one client address may ask of a service.
struct RateLimit {
  bool operator==(const RateLimit&) const = default;

  unsigned per_second = 0;
  unsigned burst = 0;
};

/// The slots through which a lone small request reaches an idle worker.
struct Express {
  static constexpr unsigned kMostBody = 992;
  static constexpr unsigned kDefaultBody = 224;

  [[nodiscard]] unsigned max_body_for(unsigned usual_body) const {
    return max_body.value_or(std::clamp(usual_body, kDefaultBody, kMostBody));
  }

  unsigned workers = 2;  ///< Of each entry in a group's `rings`. Each polls its slot across the bus.
  std::optional<unsigned> max_body;
};

struct Service {
  std::string name;
  // It has at least one of these three.
  std::optional<std::uint16_t> udp_port;
  std::optional<std::uint16_t> tcp_port;
  std::optional<std::uint16_t> rdma_port;
  std::string kernel;  ///< A built-in name, or the absolute path of a plug-in or a model.
  Framing framing = Framing::kRaw;
  unsigned header_bytes = 0;    ///< What the framing takes from the front of a datagram: 0, 14 or 16.
  bool reply = true;            ///< False makes a raw service a sink.
  unsigned length_bytes = 4;    ///< Of the length before a message on a connection, but for sockperf's.
  unsigned max_request = 1472;  ///< The framing's header included.
  /// The host sizes the rings from the model, and `max_request` is only the most that it may come to.
  bool fitted = false;
  std::optional<unsigned> batch;
  Express express;
  unsigned backlog = 1024;  ///< Most requests that a group holds for the service, queued and in flight.
  std::uint64_t backlog_bytes = 256U << 20U;  ///< Most memory that a group holds for its connections.
  ConnectionLimits connections;
  Dispatch dispatch = Dispatch::kLeastLoaded;
  std::optional<DispatchKey> dispatch_key;
  std::optional<std::chrono::nanoseconds> tick;
  std::vector<Peer> peers;  ///< By name, which is how both programs number them.
  std::chrono::nanoseconds timeout = std::chrono::seconds{5};
  bool idempotent = false;
  std::optional<RateLimit> rate_limit;
  std::vector<IpAddress> multicast;    ///< Groups that it hears on `udp_port`.
  std::optional<IpEndpoint> reply_to;  ///< Where every answer goes, in place of the sender.
  std::map<std::string, Argument> args;
  Location where;

  [[nodiscard]] unsigned max_body() const { return max_request - header_bytes; }
  [[nodiscard]] bool takes_connections() const { return tcp_port || rdma_port; }
};

struct Rings {
  std::size_t service = 0;  ///< Index into Config::services.
  std::size_t host = 0;     ///< Index into Config::hosts.
  unsigned count = 1;
  std::optional<std::uint32_t> bytes;
  Location where;
};

struct Group {
  /// A CPU, with the linux stack. With none, the group runs on EAL's main lcore, or wherever Linux puts it.
  std::optional<unsigned> lcore;
  unsigned queue = 0;
  std::vector<Rings> rings;
  std::vector<std::uint16_t> udp_ports;  ///< Empty takes the services that no group lists.
  Location where;
};

inline constexpr unsigned kMaxHosts = 256;
inline constexpr unsigned kMaxServices = 1024;

struct Config {
  std::filesystem::path directory;  ///< Where the file lies; relative paths in `args` start here.
  Idle idle = Idle::kAdaptive;
  std::optional<IpEndpoint> metrics;
  std::chrono::nanoseconds drain_delay{};
  Network network;
  std::vector<Host> hosts;
  std::vector<Service> services;
  std::vector<Group> groups;
};

}  // namespace margay::config
