#pragma once

#include <optional>
#include <span>
#include <string>

#include "base/handles.hpp"
#include "config/config.hpp"

/// What Linux knows of a port that it shares, and does for it. An interface is given by its index.
namespace margay::nf {

struct KernelInterface {
  std::string name;
  unsigned mtu;
};

/// None if no interface has the index, as with the 0 of a port that Linux does not see.
std::optional<KernelInterface> find_kernel_interface(unsigned index);

/// Whether some interface has this address.
bool kernel_has_address(const IpAddress& address);

/// Where Linux speaks for an isolated port: on the interface that has its addresses. That may be a VLAN's, or
/// net_tap's `remote`, and otherwise is the port's `own`.
unsigned speaking_interface(const config::Network& network, unsigned own);

/// While the socket is open, Linux reports the group by IGMP or MLD, and the interface lets its frames in.
/// The socket has no port, so it receives nothing.
[[nodiscard]] FileDescriptor join_group(unsigned interface, const IpAddress& group);

/// While the socket is open, the interface lets in frames for these multicast MAC addresses.
[[nodiscard]] FileDescriptor let_in(unsigned interface, std::span<const config::MacAddress> macs);

}  // namespace margay::nf
