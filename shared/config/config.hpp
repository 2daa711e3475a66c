#pragma once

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

/// The YAML file as plain values, with defaults filled in, paths absolute and references resolved.
namespace margay::config {

/// "FILE:LINE", for errors that only a running program can find.
using Location = std::string;

enum class LinkKind : std::uint8_t { kShm, kVerbs };
enum class Backend : std::uint8_t { kAuto, kCuda, kCpu };
enum class Framing : std::uint8_t { kRaw, kSockperf, kMargay };
enum class Dispatch : std::uint8_t { kLeastLoaded, kFlow };
enum class Isolate : std::uint8_t { kAuto, kOn, kOff };

/// An IPv4 address, in host byte order, with a prefix length.
struct Subnet {
  std::uint32_t address = 0;
  unsigned prefix = 32;

  [[nodiscard]] std::uint32_t mask() const { return prefix == 0 ? 0 : ~0U << (32 - prefix); }
  [[nodiscard]] bool contains(std::uint32_t other) const { return ((other ^ address) & mask()) == 0; }
};

/// An IPv4 address and a port, in host byte order.
struct SocketAddress {
  std::uint32_t address = 0;
  std::uint16_t port = 0;
};

using MacAddress = std::array<std::uint8_t, 6>;

struct Network {
  Subnet address;
  std::string port = "0";  ///< A DPDK port number or device name.
  std::optional<MacAddress> mac;
  unsigned mtu = 1500;
  std::optional<std::uint16_t> vlan;
  Isolate isolate = Isolate::kAuto;
  std::vector<Subnet> allow;  ///< Empty allows any client.
  Location where;

  /// The UDP payload that fits one frame.
  [[nodiscard]] unsigned frame_payload() const { return mtu - 28; }
};

enum class RingsIn : std::uint8_t { kGpu, kPinned };
enum class Flush : std::uint8_t { kAuto, kAlways, kNever };

/// The settings of a verbs link. The devices' limits cap the depths.
struct Rdma {
  RingsIn rings_in = RingsIn::kGpu;  ///< For the cuda backend.
  Flush flush = Flush::kAuto;
  bool mlx5dv = true;
  std::optional<std::uint8_t> traffic_class;
  unsigned send_queue = 256;
  std::optional<unsigned> read_depth;
};

struct Host {
  std::string name;
  LinkKind link = LinkKind::kShm;
  std::filesystem::path socket_path;  ///< The endpoint of an shm link.
  SocketAddress address;              ///< The endpoint of a verbs link.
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

/// Whether a `kernel` is the path of a plug-in, and not the name of a built-in.
inline bool names_plug_in(const std::string& kernel) {
  return kernel.find('/') != std::string::npos || kernel.ends_with(".so");
}

struct Service {
  std::string name;
  std::uint16_t udp_port = 0;
  std::string kernel;  ///< A built-in name, or the absolute path of a plug-in.
  Framing framing = Framing::kRaw;
  unsigned header_bytes = 0;    ///< What the framing takes from the front of a datagram: 0, 14 or 16.
  bool reply = true;            ///< False makes a raw service a sink.
  unsigned max_request = 1472;  ///< UDP payload, the framing's header included.
  std::optional<unsigned> batch;
  unsigned backlog = 1024;  ///< Most requests that a group holds for the service, queued and in flight.
  Dispatch dispatch = Dispatch::kLeastLoaded;
  std::chrono::nanoseconds timeout = std::chrono::seconds{5};
  bool idempotent = false;
  std::map<std::string, Argument> args;
  Location where;

  [[nodiscard]] unsigned max_body() const { return max_request - header_bytes; }
};

struct Rings {
  std::size_t service = 0;  ///< Index into Config::services.
  std::size_t host = 0;     ///< Index into Config::hosts.
  unsigned count = 1;
  std::optional<std::uint32_t> bytes;
  Location where;
};

struct Group {
  std::optional<unsigned> lcore;  ///< None in the default group, which runs on the main lcore.
  unsigned queue = 0;
  std::vector<Rings> rings;
  std::vector<std::uint16_t> udp_ports;  ///< Empty takes the services that no group lists.
  Location where;
};

struct Config {
  std::filesystem::path directory;  ///< Where the file lies; relative paths in `args` start here.
  Idle idle = Idle::kAdaptive;
  std::optional<SocketAddress> metrics;
  Network network;
  std::vector<Host> hosts;
  std::vector<Service> services;
  std::vector<Group> groups;
};

}  // namespace margay::config
