#include "config/scalars.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <netinet/ether.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <initializer_list>

#include "base/errors.hpp"
#include "base/text.hpp"

namespace margay::config {
namespace {

template <class Number, class... Base>
std::optional<Number> convert(std::string_view text, Base... base) {
  Number number{};
  const char* const end = text.data() + text.size();
  const auto result = std::from_chars(text.data(), end, number, base...);
  if (result.ec != std::errc{} || result.ptr != end) return std::nullopt;
  return number;
}

/// from_chars takes no plus sign.
std::string_view without_plus(std::string_view text) {
  return text.starts_with('+') && !text.starts_with("+-") ? text.substr(1) : text;
}

struct Unit {
  std::string_view name;
  double factor;
};

/// A number times its unit, if that fits 63 bits.
std::optional<double> parse_quantity(std::string_view text, std::initializer_list<Unit> units) {
  const std::size_t number_end = text.find_last_of("0123456789") + 1;  // Zero if there is no digit.
  const auto number = parse_real(text.substr(0, number_end));
  const std::size_t unit_start = text.find_first_not_of(' ', number_end);
  if (!number || unit_start == std::string_view::npos) return std::nullopt;
  const std::string name = lower_case(text.substr(unit_start));
  const auto* unit = std::ranges::find(units, std::string_view{name}, &Unit::name);
  if (unit == units.end() || std::abs(*number * unit->factor) >= 0x1p63) return std::nullopt;
  return *number * unit->factor;
}

}  // namespace

std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::string digits = lower_case(without_plus(text));
  const std::size_t start = digits.starts_with('-') ? 1 : 0;
  const bool hexadecimal =
      digits.compare(start, 2, "0x") == 0 && digits.find('-', start) == std::string::npos;
  if (hexadecimal) digits.erase(start, 2);
  return convert<std::int64_t>(digits, hexadecimal ? 16 : 10);
}

std::optional<double> parse_real(std::string_view text) {
  const auto number = convert<double>(without_plus(text));
  return number && std::isfinite(*number) ? number : std::nullopt;
}

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

std::optional<std::int64_t> parse_size(std::string_view text) {
  if (const auto plain = parse_integer(text)) return plain;
  // KB and MB are left out: people mean powers of 1000 by them as often as powers of 1024.
  const auto bytes = parse_quantity(text, {{"b", 1}, {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}});
  if (!bytes || *bytes != std::floor(*bytes)) return std::nullopt;
  return static_cast<std::int64_t>(*bytes);
}

std::optional<std::chrono::nanoseconds> parse_duration(std::string_view text) {
  const auto nanoseconds = parse_quantity(
      text, {{"us", 1e3}, {"µs", 1e3}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}});
  if (!nanoseconds) return std::nullopt;
  return std::chrono::nanoseconds{std::llround(*nanoseconds)};
}

std::optional<IpAddress> parse_address(std::string_view text) {
  if (text.find('\0') != std::string_view::npos) return std::nullopt;
  const std::string terminated{text};
  if (in_addr v4{}; inet_pton(AF_INET, terminated.c_str(), &v4) == 1) return IpAddress::v4(ntohl(v4.s_addr));
  in6_addr v6{};
  // The mapped form is refused, since its prefix length could count the bits of either family.
  if (inet_pton(AF_INET6, terminated.c_str(), &v6) != 1 || IpAddress::from_bytes(&v6).is_v4())
    return std::nullopt;
  return IpAddress::from_bytes(&v6);
}

std::optional<IpNetwork> parse_network(std::string_view text) {
  const std::size_t slash = text.find('/');
  const auto address = parse_address(text.substr(0, slash));
  if (!address) return std::nullopt;
  const auto prefix =
      slash == std::string_view::npos ? address->bits() : convert<unsigned>(text.substr(slash + 1));
  if (!prefix || *prefix > address->bits()) return std::nullopt;
  return IpNetwork{*address, *prefix};
}

std::optional<IpEndpoint> parse_endpoint(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const auto address = parse_address(bracketed ? host.substr(1, host.size() - 2) : host);
  const auto port = convert<std::uint16_t>(text.substr(colon + 1));
  if (!address || address->is_v4() == bracketed || !port || *port == 0) return std::nullopt;
  return IpEndpoint{*address, *port};
}

std::optional<MacAddress> parse_mac(std::string_view text) {
  std::string pairs{text};
  std::ranges::replace(pairs, '-', ':');
  ether_addr address{};
  if (ether_aton_r(pairs.c_str(), &address) == nullptr) return std::nullopt;
  const auto mac = std::bit_cast<MacAddress>(address);
  // ether_aton_r ignores whatever follows the sixth pair.
  if (fmt::format("{:02x}", fmt::join(mac, ":")) != lower_case(pairs)) return std::nullopt;
  return mac;
}

std::chrono::nanoseconds time_option(std::string_view option, std::string_view text, std::string_view least,
                                     std::string_view most) {
  const auto time = parse_duration(text);
  if (time && time >= parse_duration(least) && time <= parse_duration(most)) return *time;
  throw UsageError{"{}: {} is not a time such as 20ms or 2s, from {} to {}", option, shown(text), least,
                   most};
}

std::string lower_case(std::string_view text) {
  std::string lower{text};
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return lower;
}

std::string shown(std::string_view text) {
  constexpr std::size_t kMostBytes = 64;
  return fmt::format("{}{}", in_quotes(text.substr(0, kMostBytes)), text.size() > kMostBytes ? "..." : "");
}

}  // namespace margay::config
