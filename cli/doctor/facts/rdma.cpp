#include <arpa/inet.h>
#include <net/route.h>

#include <algorithm>
#include <bit>

#include "doctor/facts/read.hpp"

namespace margay::doctor {
namespace {

/// A RoCE GID is an IPv6 address, or an IPv4 address mapped into one. Unused entries are zero or unreadable.
std::vector<Gid> read_gids(const Tree& tree, const Path& port) {
  std::vector<Gid> gids;
  for (const std::string& index : tree.names_in(port / "gids")) {
    in6_addr gid{};
    const std::string text = tree.text(port / "gids" / index).value_or("");
    if (inet_pton(AF_INET6, text.c_str(), &gid) != 1 || !IN6_IS_ADDR_V4MAPPED(&gid)) continue;
    gids.push_back({.address = ntohl(gid.s6_addr32[3]),
                    .interface = tree.text(port / "gid_attrs/ndevs" / index).value_or("INTERFACE"),
                    .roce_v2 = tree.text(port / "gid_attrs/types" / index) == "RoCE v2"});
  }
  return gids;
}

bool can_open_uverbs(const Tree& tree, const std::string& device) {
  const Path nodes = "sys/class/infiniband_verbs";
  return std::ranges::any_of(tree.names_in(nodes), [&](const std::string& node) {
    return tree.text(nodes / node / "ibdev") == device &&
           tree.may_read_and_write(Path{"dev/infiniband"} / node);
  });
}

RdmaPort read_port(const Tree& tree, const Path& device, const std::string& number) {
  const Path folder = device / "ports" / number;
  RdmaPort port;
  port.device = device.filename();
  port.name = port.device + "/" + number;
  const Words state = split(tree.text(folder / "state").value_or(""));  // "4: ACTIVE"
  port.state = state.size() == 2 && state[0].ends_with(':') ? state[1] : "unknown";
  port.infiniband = tree.text(folder / "link_layer") == "InfiniBand";
  port.gids = read_gids(tree, folder);
  port.can_open = can_open_uverbs(tree, port.device);
  // Soft-RoCE names its interface here. On older kernels it also links to that interface's PCI device.
  if (const auto parent = tree.text(device / "parent")) {
    port.interfaces = {*parent};
  } else {
    port.interfaces = tree.names_in(device / "device/net");
    port.pci = read_pci_device(tree, device / "device");
  }
  return port;
}

std::vector<Route> read_routes(const Tree& tree) {
  enum Column { kInterface = 0, kDestination = 1, kFlags = 3, kMetric = 6, kMask = 7 };
  std::vector<Route> routes;
  for (const Words& row : tree.table("proc/net/route")) {
    if (row.size() <= kMask) continue;
    const auto destination = to_number(row[kDestination], 16);
    const auto flags = to_number(row[kFlags], 16);
    const auto metric = to_number(row[kMetric]);
    const auto mask = to_number(row[kMask], 16);
    if (!destination || !flags || !metric || !mask || (*flags & RTF_UP) == 0) continue;
    // The kernel prints an address's network-order bytes as a host-order number.
    const IpNetwork subnet{IpAddress::v4(ntohl(static_cast<std::uint32_t>(*destination))),
                           static_cast<unsigned>(std::popcount(static_cast<std::uint32_t>(*mask)))};
    routes.push_back({subnet, row[kInterface], *metric});
  }
  return routes;
}

}  // namespace

Rdma read_rdma(const Tree& tree) {
  const Path devices = "sys/class/infiniband";
  Rdma rdma;
  for (const std::string& device : tree.names_in(devices)) {
    for (const std::string& number : tree.names_in(devices / device / "ports")) {
      rdma.ports.push_back(read_port(tree, devices / device, number));
    }
  }
  for (const RdmaPort& port : rdma.ports) {
    for (const Gid& gid : port.gids) {
      if (const auto mtu = tree.number(Path{"sys/class/net"} / gid.interface / "mtu"))
        rdma.mtus[gid.interface] = *mtu;
    }
  }
  rdma.routes = read_routes(tree);
  rdma.can_open_cm = tree.may_read_and_write("dev/infiniband/rdma_cm");
  return rdma;
}

}  // namespace margay::doctor
