#pragma once

#include <memory>
#include <vector>

#include "base/handles.hpp"
#include "edge/dpdk/dpdk_edge.hpp"
#include "edge/dpdk/flow_rules.hpp"
#include "edge/dpdk/linux_discovery.hpp"
#include "metrics/port_counters.hpp"

struct rte_eth_dev_info;
struct rte_mempool;

namespace margay::nf {

/// The started DPDK port, with a queue pair and mbuf pools for each group, and its flow rules.
class DpdkPort {
 public:
  /// `config` must outlive the port.
  explicit DpdkPort(const config::Config& config);

  [[nodiscard]] std::uint16_t number() const { return port_; }
  [[nodiscard]] const NextHops& next_hops() const { return neighbourhood_->next_hops; }
  /// None if the port has no place, as with a virtual one.
  [[nodiscard]] std::optional<unsigned> numa_node() const;
  /// The port must outlive it.
  [[nodiscard]] DpdkEdge edge(unsigned queue) const;
  /// Any thread may ask.
  [[nodiscard]] PortCounters counters() const;

  /// For a reload. Throws unless the port can serve those of its services too, and adds their flow rules.
  void prepare_for(const config::Config& next, std::span<const std::size_t> added,
                   std::span<const std::size_t> removed);
  /// Removes the flow rules that the config, as it now is, does not need.
  void prune_rules();

 private:
  struct FreePool {
    void operator()(rte_mempool* pool) const;
  };
  struct Pools {
    std::unique_ptr<rte_mempool, FreePool> frames;
    std::unique_ptr<rte_mempool, FreePool> joined;
  };
  struct ClosePort {
    void operator()(const std::uint16_t* port) const;
  };

  void configure(const rte_eth_dev_info& device, std::uint16_t queues, unsigned mtu);
  void raise_kernel_mtu(const rte_eth_dev_info& device) const;
  void set_up_queue(std::uint16_t queue, const config::PacketMemory& memory);
  void take_configured_mac();
  void log_start(const rte_eth_dev_info& device, bool isolated) const;

  const config::Config& config_;
  const config::Network& network_;
  std::uint16_t port_;
  std::vector<FileDescriptor> claims_;
  config::MacAddress mac_{};
  bool checksum_offload_ = false;
  bool filters_vlans_ = false;
  bool mac_is_shared_ = false;
  std::unique_ptr<std::atomic<std::uint16_t>> ip_ids_;
  std::unique_ptr<Neighbourhood> neighbourhood_;
  std::vector<Pools> pools_;
  std::unique_ptr<const std::uint16_t, ClosePort>
      closer_;  ///< The port holds mbufs, so it closes before they go.
  PortCapabilities capabilities_;
  std::uint64_t offered_hashes_ = 0;
  std::uint64_t most_backlog_ = 0;  ///< That the pools have room for.
  InstalledRules rules_;
  FileDescriptor multicast_filter_;
  std::optional<LinuxDiscovery> linux_discovery_;  ///< Only while the port is isolated.
};

}  // namespace margay::nf
