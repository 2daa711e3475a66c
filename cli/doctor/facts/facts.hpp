#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "config/config.hpp"
#include "model/description.hpp"
#include "probe/report.hpp"

/// What a machine is like, as plain values. An empty optional is something that could not be read.
namespace margay::doctor {

struct HugepagePool {
  std::uint64_t page_bytes = 0;
  std::uint64_t pages = 0;
  std::uint64_t available = 0;  ///< Neither in use nor promised to a mapping.
};

struct Hugepages {
  std::vector<HugepagePool> pools;  ///< The default size, which /dev/hugepages has, comes first.
  bool mounted = false;
  bool owned_by_doca = false;  ///< doca-hugepages sets every pool at each boot, as on a BlueField.
};

inline constexpr std::uint64_t kUnlimited = std::numeric_limits<std::uint64_t>::max();

struct Cpus {
  std::set<unsigned> online;
  std::set<unsigned> isolated;
};

struct Kernel {
  std::optional<std::pair<unsigned, unsigned>> version;
  std::optional<std::string> nvidia_module;  ///< Its version.
  bool peermem = false;
};

/// What Linux allows the sockets of the linux stack.
struct Sockets {
  std::optional<std::vector<IpNetwork>> local;  ///< The addresses that they can be bound to.
  bool has_ipv6 = false;
  std::optional<std::uint64_t> rmem_max;
  std::optional<std::uint64_t> wmem_max;
};

struct PciDevice {
  /// From the host bridge ("pci0000:00") through each bridge's address to the device's own.
  std::vector<std::string> path;
  std::optional<unsigned> numa_node;
  /// None with no IOMMU. Else its domain's type, such as "identity" or "DMA-FQ", or "unknown".
  std::optional<std::string> iommu;
  std::vector<std::uint64_t> bar_bytes;  ///< Of the BARs in use, in order.
};

struct Gid {
  std::uint32_t address = 0;
  std::string interface;
  bool roce_v2 = false;
};

struct RdmaPort {
  std::string device;
  std::string name;   ///< "mlx5_2/1", as `rdma link` has it.
  std::string state;  ///< "ACTIVE", "DOWN" and so on, or "unknown".
  bool infiniband = false;
  std::vector<std::string> interfaces;  ///< The device's own, without VLANs and bonds.
  std::vector<Gid> gids;                ///< Only those that hold an IPv4 address.
  std::optional<PciDevice> pci;         ///< None for a software device.
  bool can_open = false;                ///< Whether this user may open its uverbs node.
};

struct Route {
  IpNetwork destination;
  std::string interface;
  std::uint64_t metric = 0;
};

struct Rdma {
  std::vector<RdmaPort> ports;
  std::vector<Route> routes;                  ///< The main table's.
  std::map<std::string, std::uint64_t> mtus;  ///< By interface.
  bool can_open_cm = false;
};

struct Probe {
  std::string program;
  std::optional<std::string> failure;
  probe::Report report;
};

/// The processes that compute on a GPU.
struct GpuUsers {
  std::optional<std::string> failure;
  std::vector<std::string> processes;  ///< Such as "4711, python3".
};

/// What `margay-host check` made of one host's kernels. At most one of the three optionals has a value.
struct LoadedKernels {
  std::optional<std::string> obstacle;      ///< Why it gave no verdict.
  std::optional<std::string> mistake;       ///< Why the host would not start.
  std::optional<std::uint64_t> ring_bytes;  ///< For each DPU, if they loaded.
  std::string backend;                      ///< Where they loaded.

  struct Model {
    model::Description description;
    std::uint32_t max_request = 0;
    std::uint64_t worker_bytes = 0;
    unsigned workers_for_a_batch = 1;
    std::vector<std::string> notes;  ///< Which runner it has, and why.
  };
  std::vector<Model> models;
};

struct Key {
  std::filesystem::path file;
  std::optional<std::string> failure;  ///< Why the programs would refuse it.
  bool open_to_all = false;
};

struct Facts {
  std::vector<std::optional<Key>> keys;  ///< One for each host; empty where it has no `key_file`.
  Hugepages hugepages;
  std::optional<std::uint64_t> lockable_bytes;
  std::optional<Cpus> cpus;
  Kernel kernel;
  Sockets sockets;
  Rdma rdma;
  Probe probe;
  std::vector<LoadedKernels> service_kernels;       ///< One for each host; empty where it was not tried.
  std::vector<std::optional<PciDevice>> gpu_slots;  ///< One for each of the probe's GPUs.
  std::vector<GpuUsers> gpu_users;                  ///< Likewise.
};

}  // namespace margay::doctor
