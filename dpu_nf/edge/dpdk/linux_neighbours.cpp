#include "edge/dpdk/linux_neighbours.hpp"

#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cstring>

#include "base/errors.hpp"

namespace margay::nf {
namespace {

struct NeighbourRequest {
  nlmsghdr header;
  ndmsg neighbour;
  rtattr destination;
  IpAddress::Bytes address;
};

struct FoundNeighbour {
  ndmsg neighbour;
  std::array<std::byte, 512> attributes;
};

struct NeighbourAnswer {
  [[nodiscard]] int error() const { return header.nlmsg_type == NLMSG_ERROR ? -failure.error : 0; }

  nlmsghdr header;
  union {
    nlmsgerr failure;
    FoundNeighbour found;
  };
};

NeighbourRequest request_for(std::uint16_t type, unsigned interface, const IpAddress& address) {
  const unsigned bytes = address.bits() / 8;
  NeighbourRequest request{};
  request.header.nlmsg_len = static_cast<std::uint32_t>(offsetof(NeighbourRequest, address) + bytes);
  request.header.nlmsg_type = type;
  request.header.nlmsg_flags = NLM_F_REQUEST;
  request.neighbour.ndm_family = address.is_v4() ? AF_INET : AF_INET6;
  request.neighbour.ndm_ifindex = static_cast<int>(interface);
  request.destination = {static_cast<std::uint16_t>(sizeof(rtattr) + bytes), NDA_DST};
  const IpAddress::Bytes all = address.bytes();
  std::memcpy(request.address.data(), &all[all.size() - bytes], bytes);
  return request;
}

/// Linux answers within the `send`, with one message.
NeighbourAnswer ask_linux(const FileDescriptor& socket, const NeighbourRequest& request) {
  NeighbourAnswer answer{};
  checked(send(socket.get(), &request, request.header.nlmsg_len, 0), "ask Linux about a neighbour");
  checked(recv(socket.get(), &answer, sizeof answer, MSG_DONTWAIT), "read Linux's answer about a neighbour");
  return answer;
}

/// The zeros after the last attribute end the walk.
std::optional<config::MacAddress> mac_among(std::span<const std::byte> attributes) {
  config::MacAddress mac{};
  for (std::size_t at = 0; at + sizeof(rtattr) + mac.size() <= attributes.size();) {
    rtattr attribute{};
    std::memcpy(&attribute, &attributes[at], sizeof attribute);
    if (attribute.rta_len < sizeof attribute) break;
    if (attribute.rta_type == NDA_LLADDR && attribute.rta_len == sizeof attribute + mac.size()) {
      std::memcpy(mac.data(), &attributes[at + sizeof attribute], mac.size());
      return mac;
    }
    at += RTA_ALIGN(attribute.rta_len);
  }
  return std::nullopt;
}

}  // namespace

LinuxNeighbours::LinuxNeighbours()
    : socket_{checked(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE), "open a netlink socket")} {}

LinuxNeighbours::Entry LinuxNeighbours::find(unsigned interface, const IpAddress& address) const {
  const NeighbourAnswer answer = ask_linux(socket_, request_for(RTM_GETNEIGH, interface, address));
  if (answer.error() == ENOENT) return {};
  if (answer.error() != 0)
    throw Error{"cannot find {} in Linux's neighbour table: {}", to_string(address),
                errno_text(answer.error())};
  // Linux gives the MAC address only while it holds it to be valid.
  const ndmsg& neighbour = answer.found.neighbour;
  return {.mac = mac_among(answer.found.attributes),
          .failed = neighbour.ndm_state == NUD_FAILED,
          .needs_use = (neighbour.ndm_state & ~(NUD_STALE | NUD_FAILED)) == 0};
}

void LinuxNeighbours::use(unsigned interface, const IpAddress& address) const {
  NeighbourRequest request = request_for(RTM_NEWNEIGH, interface, address);
  request.header.nlmsg_flags |= NLM_F_CREATE | NLM_F_ACK;
  request.neighbour.ndm_flags = NTF_USE;
  if (const int error = ask_linux(socket_, request).error()) {
    throw Error{
        "cannot make Linux look for {}: {}{}", to_string(address), errno_text(error),
        error == EPERM ? "; give margay-nf CAP_NET_ADMIN, or add a permanent entry with `ip neighbour`" : ""};
  }
}

}  // namespace margay::nf
