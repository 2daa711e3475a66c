#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/config.hpp"

/// Single values, from and to text. A parser takes the whole text or returns nothing.
namespace margay::config {

/// Decimal, or hexadecimal after `0x`, with an optional sign. A leading zero does not mean octal.
[[nodiscard]] std::optional<std::int64_t> parse_integer(std::string_view text);
/// Finite numbers only.
[[nodiscard]] std::optional<double> parse_real(std::string_view text);
/// `true`, `yes`, `on` and their opposites, in any letter case.
[[nodiscard]] std::optional<bool> parse_boolean(std::string_view text);
/// Whole bytes: `4096`, `64KiB`, `1.5 MiB`.
[[nodiscard]] std::optional<std::int64_t> parse_size(std::string_view text);
/// `500us`, `20 ms`, `1.5s`. The unit is required.
[[nodiscard]] std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text);
[[nodiscard]] std::optional<IpAddress> parse_address(std::string_view text);
/// `ADDRESS/PREFIX`, or a lone address, whose prefix is all of it.
[[nodiscard]] std::optional<IpNetwork> parse_network(std::string_view text);
/// `192.0.2.1:7070` or `[2001:db8::1]:7070`, with a port other than 0.
[[nodiscard]] std::optional<IpEndpoint> parse_endpoint(std::string_view text);
/// Six pairs of hexadecimal digits, joined by `:` or `-`.
[[nodiscard]] std::optional<MacAddress> parse_mac(std::string_view text);

/// The value of a command-line option that takes a time. Throws a UsageError unless it is within the bounds.
[[nodiscard]] std::chrono::nanoseconds time_option(std::string_view option, std::string_view text,
                                                   std::string_view least = "1us",
                                                   std::string_view most = "24h");

/// Changes ASCII letters only, whatever the locale.
[[nodiscard]] std::string lower_case(std::string_view text);
/// A user's text as a message may show it: quoted, escaped and shortened.
[[nodiscard]] std::string shown(std::string_view text);

}  // namespace margay::config
