#include "edge/dpdk/multicast_filter.hpp"

#include <rte_errno.h>
#include <rte_ethdev.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstring>

#include "base/errors.hpp"
#include "edge/dpdk/kernel_interface.hpp"
#include "edge/dpdk/multicast.hpp"

namespace margay::nf {
namespace {

/// Each once, as mlx5 refuses a list with a repeat.
std::vector<config::MacAddress> macs_to_hear(const config::Config& config) {
  std::vector<config::MacAddress> macs;
  for (const IpAddress& group : groups_to_hear(config)) {
    if (std::ranges::count(macs, group_mac(group)) == 0) macs.push_back(group_mac(group));
  }
  return macs;
}

bool takes_list(std::uint16_t port, const std::vector<config::MacAddress>& macs) {
  std::vector<rte_ether_addr> list(macs.size());
  for (std::size_t i = 0; i < macs.size(); ++i) std::memcpy(&list[i], macs[i].data(), macs[i].size());
  return rte_eth_dev_set_mc_addr_list(port, list.data(), static_cast<std::uint32_t>(list.size())) == 0;
}

}  // namespace

FileDescriptor open_multicast_filter(std::uint16_t port, const rte_eth_dev_info& device,
                                     const config::Config& config) {
  const std::vector<config::MacAddress> macs = macs_to_hear(config);
  if (macs.empty()) return {};
  // net_tap accepts a list and ignores it, and then takes no IPv4 multicast from its `remote`.
  if (std::string_view{device.driver_name} != "net_tap" && takes_list(port, macs)) {
    spdlog::info("the port lets in {} multicast MAC address(es)", macs.size());
    return {};
  }
  const int result = rte_eth_allmulticast_enable(port);
  if (result == 0) {
    spdlog::info("the port lets in all multicast, since it cannot hold a list of {} address(es)",
                 macs.size());
    return {};
  }
  if (result != -ENOTSUP) {
    throw Error{"cannot make the port let in multicast, which IPv6 and `multicast` need: {}",
                rte_strerror(-result)};
  }
  if (const auto interface = find_kernel_interface(device.if_index)) {
    spdlog::info("{} lets in {} multicast MAC address(es) for the port", interface->name, macs.size());
    return let_in(device.if_index, macs);
  }
  spdlog::warn(
      "{} has no multicast filter to set, so IPv6 and `multicast` work only if it lets all multicast in",
      device.driver_name);
  return {};
}

}  // namespace margay::nf
