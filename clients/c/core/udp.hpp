#pragma once

#include "core/channel.hpp"

namespace margay::client {

/// A socket with a source port of its own, which hears only from `address`. It sends nothing.
/// `interface` is the index of the one to send by, or 0.
[[nodiscard]] FileDescriptor connect_udp(const IpEndpoint& address, unsigned interface);

[[nodiscard]] std::unique_ptr<Channel> open_udp_channel(const Destination& destination);

}  // namespace margay::client
