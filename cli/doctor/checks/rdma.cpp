#include <algorithm>
#include <bit>

#include "base/text.hpp"
#include "config/scalars.hpp"
#include "doctor/checks/checks.hpp"

namespace margay::doctor {
namespace {

std::string address_text(std::uint32_t address) { return to_string(IpAddress::v4(address)); }

bool is_active(const RdmaPort& port) { return port.state == "ACTIVE"; }

PortChoice no_port(std::string found, std::string remedy) {
  return {fail(std::move(found), std::move(remedy)), nullptr, ""};
}

/// An address has one GID for each RoCE version, and rdma_cm prefers v2.
std::optional<PortChoice> choose_gid(const Rdma& rdma, const auto& suits) {
  std::optional<PortChoice> choice;
  for (const RdmaPort& port : rdma.ports) {
    for (const Gid& gid : port.gids) {
      if (!suits(gid)) continue;
      const std::string holder = fmt::format("{} ({})", port.name, gid.interface);
      const std::string address = address_text(gid.address);
      if (gid.roce_v2) {
        return PortChoice{pass(fmt::format("{} has a RoCE v2 GID for {}", holder, address)), &port,
                          gid.interface};
      }
      choice = {warn(fmt::format("{} has no RoCE v2 GID for {}, and v1 crosses no router", holder, address),
                     "use RoCE v1 at both ends, or a NIC that has v2"),
                &port, gid.interface};
    }
  }
  return choice;
}

const Route* route_to(const Rdma& rdma, std::uint32_t address) {
  const Route* best = nullptr;
  for (const Route& route : rdma.routes) {
    if (!route.destination.contains(IpAddress::v4(address))) continue;
    const bool better = best == nullptr || route.destination.prefix > best->destination.prefix ||
                        (route.destination.prefix == best->destination.prefix && route.metric < best->metric);
    if (better) best = &route;
  }
  return best;
}

const RdmaPort* port_behind(const Rdma& rdma, const std::string& interface) {
  for (const RdmaPort& port : rdma.ports) {
    if (std::ranges::count(port.interfaces, interface) != 0) return &port;
  }
  return nullptr;
}

std::string addresses_with_gids(const Rdma& rdma) {
  std::set<std::string> entries;
  for (const RdmaPort& port : rdma.ports) {
    for (const Gid& gid : port.gids)
      entries.insert(fmt::format("{} on {}", address_text(gid.address), gid.interface));
  }
  return entries.empty() ? "no GID holds an IPv4 address" : "GIDs hold " + listed(entries);
}

}  // namespace

Verdict check_rdma_devices(const Rdma& rdma) {
  if (rdma.ports.empty()) {
    return fail(
        "there is no RDMA device",
        "`sudo modprobe mlx5_ib`; with no RDMA NIC, `sudo rdma link add rxe0 type rxe netdev INTERFACE`");
  }
  std::vector<std::string> states;
  states.reserve(rdma.ports.size());
  for (const RdmaPort& port : rdma.ports) states.push_back(fmt::format("{} {}", port.name, port.state));
  if (std::ranges::any_of(rdma.ports, is_active)) return pass(listed(states));
  return fail("no port is active: " + listed(states),
              "`sudo ip link set INTERFACE up` for one that `rdma link` lists, and check its cable");
}

PortChoice check_gid_to_listen(const Rdma& rdma, std::uint32_t address) {
  if (auto choice = choose_gid(rdma, [&](const Gid& gid) { return gid.address == address; })) return *choice;

  const Route* route = route_to(rdma, address);
  const RdmaPort* port = route != nullptr ? port_behind(rdma, route->interface) : nullptr;
  if (port != nullptr && port->infiniband) {
    return {warn(fmt::format("{} is InfiniBand, whose GIDs do not show whether it has {}", port->name,
                             address_text(address)),
                 fmt::format("look for it in `ip address show {}`", route->interface)),
            port, route->interface};
  }
  return no_port(
      fmt::format("no RDMA port has a GID for {}; {}", address_text(address), addresses_with_gids(rdma)),
      fmt::format("`sudo ip address add {}/PREFIX dev INTERFACE` for one that `rdma link` lists, or "
                  "change `endpoint`",
                  address_text(address)));
}

PortChoice check_gid_to_reach(const Rdma& rdma, std::uint32_t address) {
  // A host on this machine is reached through the port that it listens on.
  if (auto choice = choose_gid(rdma, [&](const Gid& gid) { return gid.address == address; })) return *choice;

  const std::string remedy = fmt::format(
      "`sudo ip address add ADDRESS/PREFIX dev INTERFACE`, in the network of {}, for one that `rdma link` "
      "lists; "
      "on a BlueField only a scalable function, such as enp3s0f0s0, has GIDs",
      address_text(address));
  const Route* route = route_to(rdma, address);
  if (route == nullptr) return no_port("there is no route to " + address_text(address), remedy);
  if (auto choice = choose_gid(rdma, [&](const Gid& gid) { return gid.interface == route->interface; })) {
    return *choice;
  }
  const RdmaPort* port = port_behind(rdma, route->interface);
  if (port != nullptr && port->infiniband) {
    return {pass(fmt::format("{} ({}) is InfiniBand", port->name, route->interface)), port, route->interface};
  }
  return no_port(fmt::format("the route to {} leaves by {}, which has no GID; {}", address_text(address),
                             route->interface, addresses_with_gids(rdma)),
                 remedy);
}

Verdict check_rdma_port(const Rdma& rdma, const RdmaPort& port, const std::string& interface) {
  if (!is_active(port)) {
    return fail(fmt::format("the state of {} is {}", port.name, port.state),
                fmt::format("`sudo ip link set {} up`, and check its cable", interface));
  }
  if (!port.can_open) {
    return fail(fmt::format("this user cannot open the node of {} in /dev/infiniband", port.device),
                "`sudo modprobe ib_uverbs && sudo chmod a+rw /dev/infiniband/uverbs*`");
  }
  if (!rdma.can_open_cm) {
    return fail("this user cannot open /dev/infiniband/rdma_cm",
                "`sudo modprobe rdma_ucm && sudo chmod a+rw /dev/infiniband/rdma_cm`");
  }
  return pass(fmt::format("{} is active, and this user can open it", port.name));
}

Verdict check_path_mtu(const Rdma& rdma, const std::string& interface) {
  // As Linux's iboe_get_mtu reckons it.
  constexpr std::uint64_t kHeaders = 96;
  constexpr std::uint64_t kLeast = 256;
  constexpr std::uint64_t kMost = 4096;
  const auto found = rdma.mtus.find(interface);
  if (found == rdma.mtus.end())
    return warn("cannot read the MTU of " + interface,
                fmt::format("look for it in `ip link show {}`", interface));
  const std::uint64_t mtu = found->second;
  if (mtu < kHeaders + kLeast) {
    return fail(fmt::format("{} has MTU {}, and RoCE needs {}", interface, mtu, kHeaders + kLeast),
                fmt::format("`sudo ip link set {} mtu 1500`", interface));
  }
  return pass(fmt::format("{} has MTU {}, so the path MTU is {}, or the other end's if that is less",
                          interface, mtu, std::min(std::bit_floor(mtu - kHeaders), kMost)));
}

}  // namespace margay::doctor
