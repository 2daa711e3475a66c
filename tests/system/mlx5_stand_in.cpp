// Preloaded into margay-nf, this makes a virtual port treat its MTU as DPDK's mlx5 driver does since 22.11.6:
// configuring the port sets the MTU of Linux's interface, and a queue needs mbufs that hold such a frame.

#include <dlfcn.h>
#include <net/if.h>
#include <rte_ethdev.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cstdint>

namespace {

template <class Function>
Function* real(Function* /*ours*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

int rte_eth_dev_info_get(std::uint16_t port_id, rte_eth_dev_info* dev_info) {
  const int result = real(rte_eth_dev_info_get, __func__)(port_id, dev_info);
  dev_info->driver_name = "mlx5_pci";
  return result;
}

int rte_eth_dev_configure(std::uint16_t port_id, std::uint16_t nb_rx_queue, std::uint16_t nb_tx_queue,
                          const rte_eth_conf* eth_conf) {
  rte_eth_dev_info device{};
  ifreq request{};
  if (rte_eth_dev_info_get(port_id, &device) != 0 ||
      if_indextoname(device.if_index, request.ifr_name) == nullptr)
    return -ENODEV;
  request.ifr_mtu = static_cast<int>(eth_conf->rxmode.mtu);
  const int any = socket(AF_INET, SOCK_DGRAM, 0);
  const int result = ioctl(any, SIOCSIFMTU, &request);
  close(any);
  return result != 0 ? -EPERM
                     : real(rte_eth_dev_configure, __func__)(port_id, nb_rx_queue, nb_tx_queue, eth_conf);
}

int rte_eth_rx_queue_setup(std::uint16_t port_id, std::uint16_t rx_queue_id, std::uint16_t nb_rx_desc,
                           unsigned socket_id, const rte_eth_rxconf* rx_conf, rte_mempool* mb_pool) {
  std::uint16_t mtu = 0;
  if (rte_eth_dev_get_mtu(port_id, &mtu) != 0 ||
      rte_pktmbuf_data_room_size(mb_pool) <
          RTE_PKTMBUF_HEADROOM + mtu + RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN) {
    return -ENOSPC;
  }
  return real(rte_eth_rx_queue_setup, __func__)(port_id, rx_queue_id, nb_rx_desc, socket_id, rx_conf,
                                                mb_pool);
}
}
