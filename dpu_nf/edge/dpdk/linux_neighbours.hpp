#pragma once

#include <optional>

#include "base/handles.hpp"
#include "config/config.hpp"

namespace margay::nf {

/// Linux's neighbour table, which ARP and neighbour discovery fill, through rtnetlink(7).
class LinuxNeighbours {
 public:
  struct Entry {
    std::optional<config::MacAddress> mac;
    bool failed = false;  ///< Linux asked for it, and nobody answered.
    bool needs_use =
        true;  ///< Linux would let it go stale or stay unknown, as nothing of its own goes there.
  };

  LinuxNeighbours();

  [[nodiscard]] Entry find(unsigned interface, const IpAddress& address) const;
  /// Makes Linux act as if it had a packet for the address: it looks for an unknown neighbour, and checks a
  /// stale one. This needs CAP_NET_ADMIN. It would also make a permanent entry an ordinary one.
  void use(unsigned interface, const IpAddress& address) const;

 private:
  FileDescriptor socket_;
};

}  // namespace margay::nf
