#include "edge/linux/udp_socket.hpp"

#include <linux/sock_diag.h>
#include <netinet/udp.h>

#include "base/errors.hpp"
#include "ring/format.hpp"

namespace margay::nf {

UdpSocket::UdpSocket(const IpEndpoint& local_endpoint, std::size_t service_index)
    : descriptor{socket(SocketName{local_endpoint}.family(), SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)},
      local{local_endpoint},
      service{service_index} {
  if (!descriptor) {
    const std::string cause = errno_text();
    throw Error{"cannot open an {} socket: {}", local.address.family_name(), cause};
  }
  if (!local.address.is_v4() && !try_option(IPPROTO_IPV6, IPV6_V6ONLY, 1))
    throw Error{"cannot keep a socket to IPv6: {}", errno_text()};
  forbids_fragments = local.address.is_v4() && try_option(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO);
  // A sandbox that lacks GSO may ignore the request for it, and send the datagrams as one.
  int segment = 0;
  socklen_t bytes = sizeof segment;
  if (getsockopt(descriptor.get(), IPPROTO_UDP, UDP_SEGMENT, &segment, &bytes) == 0)
    longest_segment = ring::kMaxBody;
}

void UdpSocket::set_ip_option(int v4_name, int v6_name, int value, const char* what) const {
  if (local.address.is_v4() ? try_option(IPPROTO_IP, v4_name, value)
                            : try_option(IPPROTO_IPV6, v6_name, value))
    return;
  throw Error{"cannot {}: {}", what, errno_text()};
}

void UdpSocket::share_port() const {
  if (!try_option(SOL_SOCKET, SO_REUSEPORT, 1)) throw Error{"cannot share a UDP port: {}", errno_text()};
}

bool UdpSocket::allow_fragments() {
  return std::exchange(forbids_fragments, false) && try_option(IPPROTO_IP, IP_MTU_DISCOVER, IP_PMTUDISC_WANT);
}

int UdpSocket::bind(unsigned interface) const {
  const SocketName name{local, interface};
  return ::bind(descriptor.get(), name.get(), name.size()) == 0 ? 0 : errno;
}

std::uint16_t UdpSocket::bound_port() const {
  SocketName name;
  socklen_t bytes = sizeof name;
  checked(getsockname(descriptor.get(), name.get(), &bytes), "find a socket's port");
  return name.endpoint().port;
}

std::uint32_t UdpSocket::drops() const {
  std::array<std::uint32_t, SK_MEMINFO_VARS> figures{};
  socklen_t bytes = sizeof figures;
  getsockopt(descriptor.get(), SOL_SOCKET, SO_MEMINFO, figures.data(), &bytes);
  return figures[SK_MEMINFO_DROPS];
}

}  // namespace margay::nf
