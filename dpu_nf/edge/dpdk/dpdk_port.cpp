#include "edge/dpdk/dpdk_port.hpp"

#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_errno.h>
#include <rte_ethdev.h>
#include <rte_mbuf.h>
#include <rte_random.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"
#include "edge/dpdk/claim.hpp"
#include "edge/dpdk/kernel_interface.hpp"
#include "edge/dpdk/multicast_filter.hpp"

namespace margay::nf {
namespace {

void check(int result, std::string_view action) {
  if (result < 0)
    throw Error{"cannot {}: {}; DPDK's lines above may say more", action, rte_strerror(-result)};
}

std::uint16_t find_port(const config::Network& network) {
  std::vector<std::string> present;
  for (std::uint16_t port = 0; port < RTE_MAX_ETHPORTS; ++port) {
    std::array<char, RTE_ETH_NAME_MAX_LEN> name{};
    if (rte_eth_dev_is_valid_port(port) == 0 || rte_eth_dev_get_name_by_port(port, name.data()) != 0)
      continue;
    if (network.port == name.data() || network.port == std::to_string(port)) return port;
    present.push_back(fmt::format("{} ({})", port, name.data()));
  }
  const std::string missing = fmt::format("{}: DPDK has no port {}", network.where, in_quotes(network.port));
  if (!present.empty()) throw UsageError{"{}; its ports are {}", missing, listed(present)};
  // Not a usage error, so that a supervisor tries again for a NIC that comes late.
  throw Error{
      "{}; give EAL a device with -a, or one such as --vdev net_af_packet0,iface=NAME. If you did, its "
      "lines above say why it failed: a NIC may be in use by another process, or bound to the wrong "
      "driver (dpdk-devbind.py --status)",
      missing};
}

/// Two processes with one address on one interface would both answer each request.
std::vector<FileDescriptor> claim_addresses(const config::Network& network, const rte_eth_dev_info& device) {
  const auto interface = find_kernel_interface(device.if_index);
  if (!interface) return {};  // Then the driver lets only one process have the port.
  std::vector<FileDescriptor> claims;
  for (const IpNetwork& own : network.addresses) {
    const std::string address = to_string(own.address);
    auto held = claim(fmt::format("{}/{}/{}", device.if_index, network.vlan.value_or(0), address));
    if (!held) {
      throw Error{
          "{} on {} is in use by another margay-nf; stop that one, or give this one another port or "
          "`address`",
          address, interface->name};
    }
    claims.push_back(std::move(*held));
  }
  return claims;
}

void require_queues(const config::Config& config, const rte_eth_dev_info& device) {
  const unsigned queues = std::min(device.max_rx_queues, device.max_tx_queues);
  for (const config::Group& group : config.groups) {
    if (group.queue >= queues) {
      throw UsageError{
          "{}: queue {}, but the port has {} queue(s); use fewer groups, or give it more (qpairs=N "
          "on net_af_packet)",
          group.where, group.queue, queues};
    }
  }
  if (std::string_view{device.driver_name} == "net_e1000_em" && config.groups.size() > 1)
    spdlog::warn("net_e1000_em reports two queues, but gives every frame to the first; use one group");
  // Its sockets share out the traffic whether or not anyone reads them.
  if (std::string_view{device.driver_name} == "net_af_packet" && queues > config.groups.size()) {
    throw UsageError{"net_af_packet has qpairs={}, and the config has {} group(s); make them equal", queues,
                     config.groups.size()};
  }
}

void require_mtu(const config::Network& network, const rte_eth_dev_info& device) {
  // As rte_eth_dev_configure reckons it: a driver may give only its longest frame.
  const unsigned most = device.max_mtu != UINT16_MAX
                            ? device.max_mtu
                            : device.max_rx_pktlen - RTE_ETHER_HDR_LEN - RTE_ETHER_CRC_LEN;
  if (network.mtu <= most) return;
  throw UsageError{"{}: mtu is {}, but {} takes at most {}; lower it, or use another port", network.where,
                   network.mtu, device.driver_name, most};
}

/// mlx5's multi-packet queue lays frames side by side in one buffer, where a reply would overrun the next.
void refuse_shared_buffers(const rte_eth_dev_info& device) {
  const rte_devargs* given = rte_dev_devargs(device.device);
  if (given == nullptr || given->args == nullptr || std::strstr(given->args, "mprq_en=1") == nullptr) return;
  throw UsageError{
      "replies are written over their requests, so each frame needs its own buffer; remove mprq_en"};
}

PortCapabilities capabilities_of(std::uint16_t port, const config::Network& network,
                                 const rte_eth_dev_info& device) {
  const bool has_rss = std::ranges::all_of(network.addresses, [&](const IpNetwork& served) {
    return flow_hashes(device.flow_type_rss_offloads, served.address) != 0;
  });
  PortCapabilities capabilities{device.driver_name, {}, can_isolate(port), has_rss};
  rte_ether_addr own{};
  check(rte_eth_macaddr_get(port, &own), "read the port's MAC address");
  std::memcpy(capabilities.mac.data(), &own, capabilities.mac.size());
  return capabilities;
}

/// mlx5 gives Linux's interface whatever MTU the port is configured with, and so would lower RoCE's too.
unsigned mtu_for_port(const config::Network& network, const PortCapabilities& port,
                      const std::optional<KernelInterface>& interface) {
  if (!port.is_mlx5() || !interface || interface->mtu <= network.mtu) return network.mtu;
  spdlog::info("{0} keeps its MTU of {1}, so each mbuf is that large; `mtu: {1}` would send such frames too",
               interface->name, interface->mtu);
  return interface->mtu;
}

config::PacketMemory memory_for(const config::Config& config, const PortCapabilities& port, unsigned mtu) {
  config::PacketMemory memory = config::packet_memory(config, mtu);
  // These NICs use only a power of two of each buffer (em_rctl_bsize), and would split a longer frame.
  if (port.driver == "net_e1000_em") memory.frames.room = std::bit_ceil(memory.frames.room);
  return memory;
}

/// Exactly one of Linux and margay-nf must answer for an address.
void warn_of_wrong_holder(const IpNetwork& own, const config::Network& network,
                          const rte_eth_dev_info& device, bool isolated) {
  if (kernel_has_address(own.address) == isolated) return;
  const char* question = own.address.is_v4() ? "ARP" : "neighbour discovery";
  if (!isolated) {
    spdlog::warn(
        "Linux has {} too, so it may also answer {} for it, and it keeps this machine's own requests; remove "
        "it "
        "with `ip address delete`, or serve through Linux with `stack: linux`",
        to_string(own.address), question);
    return;
  }
  const auto interface = find_kernel_interface(device.if_index);
  spdlog::warn(
      "no interface of Linux's has {}, so nobody answers {} for it; run `ip address add {} dev {}{}`, or set "
      "`isolate: off`",
      to_string(own.address), question, to_string(own), interface ? interface->name : "INTERFACE",
      network.vlan ? fmt::format(".{}", *network.vlan) : "");
}

}  // namespace

void DpdkPort::FreePool::operator()(rte_mempool* pool) const { rte_mempool_free(pool); }

void DpdkPort::ClosePort::operator()(const std::uint16_t* port) const {
  rte_eth_dev_stop(*port);
  rte_eth_dev_close(*port);
}

DpdkPort::DpdkPort(const config::Config& config)
    : config_{config}, network_{config.network}, port_{find_port(network_)}, closer_{&port_} {
  rte_eth_dev_info device{};
  check(rte_eth_dev_info_get(port_, &device), "query the port");
  claims_ = claim_addresses(network_, device);
  require_queues(config, device);
  require_mtu(network_, device);
  refuse_shared_buffers(device);
  const PortCapabilities& capabilities = capabilities_ = capabilities_of(port_, network_, device);
  offered_hashes_ = device.flow_type_rss_offloads;
  most_backlog_ = config::datagram_backlog(config) + config::kSpareBacklog;
  const FlowPlan plan = plan_flows(config, capabilities);
  mac_ = capabilities.mac;
  mac_is_shared_ = capabilities.driver == "net_tap";
  // Clients may still hold fragments from the last run, so each starts elsewhere.
  ip_ids_ = std::make_unique<std::atomic<std::uint16_t>>(static_cast<std::uint16_t>(rte_rand()));
  neighbourhood_ = std::make_unique<Neighbourhood>(config, plan.isolated);

  // rte_flow wants isolation first. But net_tap, until it has queues, agrees and keeps its catch-all rules.
  const bool isolates_late = capabilities.driver == "net_tap";
  if (plan.isolated && !isolates_late) isolate(port_);
  const auto queues = static_cast<std::uint16_t>(config.groups.size());
  const unsigned mtu = mtu_for_port(network_, capabilities, find_kernel_interface(device.if_index));
  // virtio, for one, drops every VLAN that is not in its filter, whether or not that was asked for.
  filters_vlans_ =
      network_.vlan && !plan.isolated && (device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_FILTER) != 0;
  configure(device, queues, mtu);
  raise_kernel_mtu(device);
  for (std::uint16_t queue = 0; queue < queues; ++queue)
    set_up_queue(queue, memory_for(config, capabilities, mtu));
  if (plan.isolated && isolates_late) isolate(port_);
  take_configured_mac();
  check(rte_eth_dev_start(port_), "start the port");
  // After the start, which clears the filter of some NICs.
  if (filters_vlans_)
    check(rte_eth_dev_vlan_filter(port_, network_.vlan.value_or(0), 1),
          "let `network.vlan` through the port's filter");
  log_start(device, plan.isolated);
  rules_ = install(plan, port_, {network_, mac_}, offered_hashes_);
  if (plan.isolated) {
    linux_discovery_.emplace(config, device.if_index, neighbourhood_->next_hops);
  } else {
    multicast_filter_ = open_multicast_filter(port_, device, config);
  }
}

void DpdkPort::log_start(const rte_eth_dev_info& device, bool isolated) const {
  std::array<char, RTE_ETHER_ADDR_FMT_SIZE> mac_text{};
  rte_ether_format_addr(mac_text.data(), mac_text.size(),
                        reinterpret_cast<const rte_ether_addr*>(mac_.data()));
  spdlog::info("port {} ({}) has address {}, {} queue(s), and makes checksums in {}", port_,
               device.driver_name, mac_text.data(), pools_.size(),
               checksum_offload_ ? "the driver" : "software");
  if (isolated) {
    spdlog::info(
        "the port is isolated: the kernel answers ARP and ping{}, and keeps all but the services' traffic",
        network_.has_ipv6() ? ", does neighbour discovery" : "");
  } else {
    spdlog::info("the port is not isolated: margay-nf takes all its traffic, and answers ARP and ping{}",
                 network_.has_ipv6() ? ", and does neighbour discovery" : "");
  }
  for (const IpNetwork& own : network_.addresses) warn_of_wrong_holder(own, network_, device, isolated);
}

void DpdkPort::configure(const rte_eth_dev_info& device, std::uint16_t queues, unsigned mtu) {
  constexpr std::uint64_t kTxChecksums = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;
  checksum_offload_ = (device.tx_offload_capa & kTxChecksums) == kTxChecksums;

  rte_eth_conf settings{};
  settings.rxmode.mtu = mtu;
  settings.rxmode.offloads =
      device.rx_offload_capa & (RTE_ETH_RX_OFFLOAD_IPV4_CKSUM | RTE_ETH_RX_OFFLOAD_UDP_CKSUM);
  if (network_.vlan) settings.rxmode.offloads |= device.rx_offload_capa & RTE_ETH_RX_OFFLOAD_VLAN_STRIP;
  if (filters_vlans_) settings.rxmode.offloads |= RTE_ETH_RX_OFFLOAD_VLAN_FILTER;
  settings.txmode.offloads = checksum_offload_ ? kTxChecksums : 0;
  // net_af_packet refuses RSS, and spreads flows without it.
  std::uint64_t hashes = 0;
  for (const IpNetwork& own : network_.addresses) {
    hashes |= flow_hashes(device.flow_type_rss_offloads, own.address) |
              address_hashes(device.flow_type_rss_offloads, own.address);
  }
  if (queues > 1 && hashes != 0) {
    settings.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
    settings.rx_adv_conf.rss_conf.rss_hf = hashes;
  }
  check(rte_eth_dev_configure(port_, queues, queues, &settings),
        fmt::format("configure the port with {} queue(s) and MTU {}", queues, mtu));
}

/// With most drivers, configuring a port sizes only DPDK's buffers, and the interface's MTU still holds.
void DpdkPort::raise_kernel_mtu(const rte_eth_dev_info& device) const {
  const auto interface = find_kernel_interface(device.if_index);
  if (!interface || interface->mtu >= network_.mtu) return;
  if (const int result = rte_eth_dev_set_mtu(port_, static_cast<std::uint16_t>(network_.mtu)); result < 0) {
    throw Error{"cannot raise the MTU of {0} from {1}: {2}; run `ip link set {0} mtu {3}`, or lower `mtu`",
                interface->name, interface->mtu, rte_strerror(-result), network_.mtu};
  }
  spdlog::info("raised the MTU of {} from {} to {}", interface->name, interface->mtu, network_.mtu);
}

void DpdkPort::set_up_queue(std::uint16_t queue, const config::PacketMemory& memory) {
  std::uint16_t rx_descriptors = config::kDescriptors;
  std::uint16_t tx_descriptors = config::kDescriptors;
  check(rte_eth_dev_adjust_nb_rx_tx_desc(port_, &rx_descriptors, &tx_descriptors), "size the port's queues");
  // A driver may insist on more than it was asked for.
  const auto extra =
      static_cast<unsigned>(std::max(rx_descriptors + tx_descriptors - 2 * config::kDescriptors, 0));

  const int node = rte_eth_dev_socket_id(port_);
  const auto make_pool = [&](const std::string& name, unsigned mbufs, unsigned cache, unsigned room) {
    rte_mempool* pool =
        rte_pktmbuf_pool_create(name.c_str(), mbufs, cache, 0, static_cast<std::uint16_t>(room), node);
    if (pool != nullptr) return pool;
    throw Error{
        "cannot allocate queue {}'s {} MiB of mbufs{}: {}; give EAL more memory (-m, --socket-mem or "
        "hugepages), or lower the services' `backlog`",
        queue, memory.bytes() >> 20U, node < 0 ? "" : fmt::format(" on the port's NUMA node, {}", node),
        rte_strerror(rte_errno)};
  };
  Pools& pools = pools_.emplace_back();
  pools.frames.reset(make_pool(fmt::format("margay_{}", queue), memory.frames.mbufs + extra,
                               config::kPoolCache, RTE_PKTMBUF_HEADROOM + memory.frames.room));
  pools.joined.reset(
      make_pool(fmt::format("margay_joined_{}", queue), memory.joined.mbufs, 0, memory.joined.room));
  const auto socket = static_cast<unsigned>(node);
  check(rte_eth_rx_queue_setup(port_, queue, rx_descriptors, socket, nullptr, pools.frames.get()),
        "set up a receive queue");
  check(rte_eth_tx_queue_setup(port_, queue, tx_descriptors, socket, nullptr), "set up a transmit queue");
}

void DpdkPort::take_configured_mac() {
  if (!network_.mac || *network_.mac == mac_) return;

  // The port keeps its own address, which a kernel interface may share, and listens for one more.
  mac_ = *network_.mac;
  rte_ether_addr wanted{};
  std::memcpy(&wanted, mac_.data(), mac_.size());
  if (rte_eth_dev_mac_addr_add(port_, &wanted, 0) == 0) return;
  if (const int result = rte_eth_promiscuous_enable(port_); result != -ENOTSUP) {
    check(result, "make the port receive for `network.mac`");
  }
}

std::optional<unsigned> DpdkPort::numa_node() const {
  const int node = rte_eth_dev_socket_id(port_);
  return node < 0 ? std::nullopt : std::optional{static_cast<unsigned>(node)};
}

DpdkEdge DpdkPort::edge(unsigned queue) const {
  return {config_,
          {port_,
           static_cast<std::uint16_t>(queue),
           {network_, mac_, mac_is_shared_},
           checksum_offload_,
           *ip_ids_,
           *neighbourhood_,
           *pools_[queue].frames},
          *pools_[queue].joined};
}

PortCounters DpdkPort::counters() const {
  rte_eth_stats statistics{};
  rte_eth_stats_get(port_, &statistics);  // A driver with none leaves zeros.
  PortCounters counters{.missed = statistics.imissed, .no_mbuf = statistics.rx_nombuf};
  for (const Pools& pools : pools_) {
    counters.mbufs_in_use +=
        rte_mempool_in_use_count(pools.frames.get()) + rte_mempool_in_use_count(pools.joined.get());
  }
  return counters;
}

}  // namespace margay::nf
