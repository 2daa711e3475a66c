#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/socket_name.hpp"

/// From what a user types to a place on the network.
namespace margay::client {

/// Whether a word was meant as HOST:PORT, though it may be a faulty one.
[[nodiscard]] bool looks_like_peer(std::string_view word);

/// `192.0.2.1:7070`, `[2001:db8::1]:7070`, `[fe80::1%eth0]:7070` or `NAME:7070`. Nothing if it has none of
/// those forms. Throws a UsageError if the name or the interface is unknown.
[[nodiscard]] std::optional<SocketName> parse_peer(std::string_view word);

/// A name that has addresses of both families stands for its IPv4 one, since `localhost` must lead to
/// 127.0.0.1, where a server listens by default. Throws a UsageError if it has none.
[[nodiscard]] SocketName look_up(const std::string& host, std::uint16_t port);

}  // namespace margay::client
