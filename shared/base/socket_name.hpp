#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/ip.hpp"

namespace margay {

/// An endpoint in the form that the socket calls take and fill.
class SocketName {
 public:
  SocketName() = default;
  /// `interface` is the index that a link-local address needs.
  explicit SocketName(const IpEndpoint& endpoint, unsigned interface = 0) {
    name_.sin6_family = endpoint.address.is_v4() ? AF_INET : AF_INET6;
    name_.sin6_port = htons(endpoint.port);
    if (endpoint.address.is_v4()) {
      name_.sin6_flowinfo = htonl(endpoint.address.as_v4());
    } else {
      name_.sin6_addr = std::bit_cast<in6_addr>(endpoint.address.bytes());
      name_.sin6_scope_id = interface;
    }
  }
  /// `name` must be of an IP family.
  explicit SocketName(const sockaddr& name) {
    name_.sin6_family = name.sa_family;
    std::memcpy(&name_, &name, size());
  }

  [[nodiscard]] int family() const { return name_.sin6_family; }
  [[nodiscard]] socklen_t size() const { return family() == AF_INET ? sizeof(sockaddr_in) : sizeof name_; }
  [[nodiscard]] const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&name_); }
  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&name_); }
  [[nodiscard]] unsigned interface() const { return family() == AF_INET ? 0 : name_.sin6_scope_id; }
  [[nodiscard]] IpEndpoint endpoint() const {
    return {family() == AF_INET ? IpAddress::v4(ntohl(name_.sin6_flowinfo))
                                : IpAddress::from_bytes(&name_.sin6_addr),
            ntohs(name_.sin6_port)};
  }

 private:
  // The one struct stands for both families.
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port) &&
                offsetof(sockaddr_in, sin_addr) == offsetof(sockaddr_in6, sin6_flowinfo));

  sockaddr_in6 name_{};
};

}  // namespace margay
