#include "edge/dpdk/linux_discovery.hpp"

#include <rte_alarm.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "base/errors.hpp"
#include "edge/dpdk/kernel_interface.hpp"

namespace margay::nf {
namespace {

constexpr std::chrono::microseconds kLongestPause = std::chrono::milliseconds{250};

}  // namespace

LinuxDiscovery::LinuxDiscovery(const config::Config& config, unsigned interface, NextHops& next_hops)
    : network_{config.network}, own_interface_{interface}, next_hops_{next_hops} {
  for (const config::Service& service : config.services) {
    for (const IpAddress& group : service.multicast) {
      if (std::ranges::count(groups_, group) == 0) groups_.push_back(group);
    }
  }
  if (groups_.empty() && next_hops_.addresses().empty()) return;
  // What fails now stops the program, and what fails later is only logged.
  follow_interface();
  for (std::size_t hop = 0; hop < next_hops_.addresses().size(); ++hop) follow_hop(hop);
  set_alarm();
}

// It waits for a call that is under way, and also cancels the alarm which that sets.
LinuxDiscovery::~LinuxDiscovery() { rte_eal_alarm_cancel(on_alarm, this); }

void LinuxDiscovery::on_alarm(void* self) noexcept {
  auto& discovery = *static_cast<LinuxDiscovery*>(self);
  discovery.refresh();
  discovery.set_alarm();
}

void LinuxDiscovery::set_alarm() {
  pause_ = std::min(2 * pause_, kLongestPause);
  if (const int result = rte_eal_alarm_set(static_cast<std::uint64_t>(pause_.count()), on_alarm, this);
      result < 0)
    spdlog::error("cannot follow Linux's neighbour table any longer: {}; restart margay-nf",
                  errno_text(-result));
}

void LinuxDiscovery::refresh() {
  std::set<std::string> troubles;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (const Error& error) {
      if (troubles.insert(error.what()).second && !troubles_.contains(error.what()))
        spdlog::warn("{}", error.what());
    }
  };
  attempt([&] { follow_interface(); });
  for (std::size_t hop = 0; hop < next_hops_.addresses().size(); ++hop) attempt([&] { follow_hop(hop); });
  troubles_ = std::move(troubles);
}

void LinuxDiscovery::follow_interface() {
  const unsigned index = speaking_interface(network_, own_interface_);
  const auto interface = find_kernel_interface(index);
  if (!interface) {
    throw Error{
        "Linux has no interface for the isolated port, so it can join no multicast group and find no "
        "`reply_to`; set `isolate: off`"};
  }
  if (index == interface_) return;
  std::vector<FileDescriptor> memberships;
  memberships.reserve(groups_.size());
  // One socket for each, since by default Linux lets a socket join only 20.
  for (const IpAddress& group : groups_) memberships.push_back(join_group(index, group));
  memberships_ = std::move(memberships);
  interface_ = index;
  spdlog::info("Linux joins {} multicast group(s) and finds {} next hop(s) on {}", groups_.size(),
               next_hops_.addresses().size(), interface->name);
}

void LinuxDiscovery::follow_hop(std::size_t hop) {
  const IpAddress& address = next_hops_.addresses()[hop];
  const LinuxNeighbours::Entry entry = neighbours_.find(interface_, address);
  // An entry that was merely flushed leaves the last address in use while Linux looks again.
  if (entry.mac) next_hops_.learn(hop, *entry.mac);
  if (entry.failed) next_hops_.forget(hop);
  if (entry.needs_use) neighbours_.use(interface_, address);
}

}  // namespace margay::nf
