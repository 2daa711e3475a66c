#pragma once

#include <string>

#include "base/clock.hpp"
#include "base/handles.hpp"
#include "config/config.hpp"

namespace margay::client {

/// A UDP socket with a source port of its own, which hears only from `address`.
/// `interface` is the index of the one to send by, or 0.
[[nodiscard]] FileDescriptor connect_to(const IpEndpoint& address, unsigned interface);

/// Whether `connect_to` would succeed. It sends nothing.
[[nodiscard]] bool has_route(const IpEndpoint& address, unsigned interface);

/// False if `limit` passed first.
bool wait_until_readable(const FileDescriptor& descriptor, Duration limit);

/// A file, or standard input for `-`. It stops soon after `most` bytes, so an endless one can be refused.
[[nodiscard]] std::string read_input(const std::string& file, std::size_t most);

/// Throws if what was printed did not all arrive.
void flush_output();

}  // namespace margay::client
