#pragma once

#include <chrono>
#include <set>
#include <string>
#include <vector>

#include "edge/dpdk/linux_neighbours.hpp"
#include "edge/dpdk/next_hops.hpp"

namespace margay::nf {

/// On an isolated port, ARP, neighbour discovery, IGMP and MLD go to Linux. So for as long as this lives, it
/// keeps Linux in the services' multicast groups, and copies the next hops' MAC addresses from Linux. It
/// works on EAL's alarm thread, which keeps off the lcores' CPUs if there are others.
class LinuxDiscovery {
 public:
  /// `interface` is the index of the port's own. `config` and `next_hops` must outlive this.
  LinuxDiscovery(const config::Config& config, unsigned interface, NextHops& next_hops);
  LinuxDiscovery(const LinuxDiscovery&) = delete;
  LinuxDiscovery& operator=(const LinuxDiscovery&) = delete;
  ~LinuxDiscovery();

 private:
  static void on_alarm(void* self) noexcept;
  void set_alarm();
  void refresh();
  void follow_interface();
  void follow_hop(std::size_t hop);

  const config::Network& network_;
  unsigned own_interface_;
  NextHops& next_hops_;
  std::vector<IpAddress> groups_;
  LinuxNeighbours neighbours_;

  unsigned interface_ = 0;  ///< Where the groups are joined. It changes if the addresses come late, or move.
  std::vector<FileDescriptor> memberships_;
  std::set<std::string> troubles_;  ///< Those of the last refresh, which are in the log already.
  /// Short at first, so that the hops are known by the time that a host is.
  std::chrono::microseconds pause_{500};
};

}  // namespace margay::nf
