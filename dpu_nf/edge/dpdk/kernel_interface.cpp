#include "edge/dpdk/kernel_interface.hpp"

#include <net/if.h>
#include <netinet/in.h>
#include <netpacket/packet.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cstring>

#include "base/errors.hpp"
#include "base/local_addresses.hpp"
#include "base/socket_name.hpp"

namespace margay::nf {

std::optional<KernelInterface> find_kernel_interface(unsigned index) {
  ifreq request{};
  if (if_indextoname(index, request.ifr_name) == nullptr) return std::nullopt;
  const FileDescriptor any{checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket")};
  checked(ioctl(any.get(), SIOCGIFMTU, &request), "read the MTU of the port's interface");
  return KernelInterface{request.ifr_name, static_cast<unsigned>(request.ifr_mtu)};
}

bool kernel_has_address(const IpAddress& address) {
  return std::ranges::any_of(local_addresses(),
                             [&](const LocalAddress& held) { return held.network.address == address; });
}

unsigned speaking_interface(const config::Network& network, unsigned own) {
  // An address that several machines serve is often put on loopback, whose index is always 1.
  constexpr unsigned kLoopback = 1;
  unsigned found = own;
  for (const LocalAddress& held : local_addresses()) {
    if (!network.lists(held.network.address) || held.interface == kLoopback) continue;
    if (held.interface == own) return own;
    found = held.interface;
  }
  return found;
}

FileDescriptor join_group(unsigned interface, const IpAddress& group) {
  const std::string action = fmt::format("join multicast group {} through Linux", to_string(group));
  const SocketName name{{group, 0}};
  FileDescriptor member{checked(socket(name.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), action)};
  group_req request{};
  request.gr_interface = interface;
  std::memcpy(&request.gr_group, name.get(), name.size());
  const int level = group.is_v4() ? int{IPPROTO_IP} : int{IPPROTO_IPV6};
  checked(setsockopt(member.get(), level, MCAST_JOIN_GROUP, &request, sizeof request), action);
  return member;
}

FileDescriptor let_in(unsigned interface, std::span<const config::MacAddress> macs) {
  constexpr std::string_view kAction = "open the filter of the port's interface to multicast";
  // With protocol 0 it receives nothing.
  FileDescriptor member{checked(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0), kAction)};
  for (const config::MacAddress& mac : macs) {
    packet_mreq request{static_cast<int>(interface), PACKET_MR_MULTICAST, sizeof mac, {}};
    std::memcpy(request.mr_address, mac.data(), mac.size());
    checked(setsockopt(member.get(), SOL_PACKET, PACKET_ADD_MEMBERSHIP, &request, sizeof request), kAction);
  }
  return member;
}

}  // namespace margay::nf
