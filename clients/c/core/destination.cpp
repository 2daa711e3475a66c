#include "core/destination.hpp"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cctype>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "config/scalars.hpp"

namespace margay::client {
namespace {

bool is_number(std::string_view text) {
  return !text.empty() && text.find_first_not_of("0123456789") == std::string_view::npos;
}

bool has_only_letters_digits_and(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [&](char letter) {
    return std::isalnum(static_cast<unsigned char>(letter)) != 0 ||
           others.find(letter) != std::string_view::npos;
  });
}

bool is_bracketed(std::string_view host) { return host.starts_with('[') && host.ends_with(']'); }

std::string without_brackets(std::string_view host) {
  return std::string{is_bracketed(host) ? host.substr(1, host.size() - 2) : host};
}

/// The resolver would also take `12` for 0.0.0.12, and 010.0.0.1 for 8.0.0.1.
bool is_host_name(const std::string& host) {
  in_addr number{};
  return has_only_letters_digits_and(host, ".-_") && !is_number(host.substr(host.rfind('.') + 1)) &&
         inet_aton(host.c_str(), &number) == 0;
}

}  // namespace

std::size_t Destination::body_limit() const {
  if (!is_connected()) return kMaxDatagram - header_bytes;
  return (length_bytes == 2 ? 0xFFFF : kMaxMessage) - header_bytes;
}

const char* Destination::limited_by() const {
  if (!is_connected()) return "a UDP datagram";
  return length_bytes == 2 ? "a length of 2 bytes" : "a message of 16 MiB";
}

const char* name_of(Transport transport) {
  if (transport == Transport::kUdp) return "udp";
  return transport == Transport::kTcp ? "tcp" : "rdma";
}

std::string name_of(const Destination& destination) {
  const std::string address = to_string(destination.address);
  return destination.is_connected() ? fmt::format("{}://{}", name_of(destination.transport), address)
                                    : address;
}

Transport take_scheme(std::string_view& word) {
  for (const Transport transport : {Transport::kTcp, Transport::kRdma}) {
    const std::string scheme = fmt::format("{}://", name_of(transport));
    if (!word.starts_with(scheme)) continue;
    word.remove_prefix(scheme.size());
    return transport;
  }
  return Transport::kUdp;
}

std::optional<Destination> parse_destination(std::string_view word) {
  const Transport transport = take_scheme(word);
  const std::optional<SocketName> peer = parse_peer(word);
  if (!peer) return std::nullopt;
  const Destination destination{
      .transport = transport, .address = peer->endpoint(), .interface = peer->interface()};
  if (destination.is_connected() && destination.address.address.is_multicast())
    throw UsageError{"{} is a multicast group, which only UDP can reach", name_of(destination)};
  return destination;
}

bool looks_like_peer(std::string_view word) {
  if (take_scheme(word) != Transport::kUdp || config::parse_address(without_brackets(word))) return true;
  const std::size_t colon = word.rfind(':');
  if (colon == std::string_view::npos) return false;
  const std::string_view host = word.substr(0, colon);
  return config::parse_address(without_brackets(host)) ||
         (is_number(word.substr(colon + 1)) &&
          (host.empty() || has_only_letters_digits_and(host, ".-_:[]%/")));
}

std::optional<SocketName> parse_peer(std::string_view word) {
  if (const auto endpoint = config::parse_endpoint(word)) return SocketName{*endpoint};
  const std::size_t colon = word.rfind(':');
  if (colon == std::string_view::npos || !is_number(word.substr(colon + 1))) return std::nullopt;
  const std::int64_t port = config::parse_integer(word.substr(colon + 1)).value_or(0);
  if (port < 1 || port > 65535) return std::nullopt;
  const std::string host = without_brackets(word.substr(0, colon));
  const bool sound =
      is_bracketed(word.substr(0, colon)) ? host.find('%') != std::string::npos : is_host_name(host);
  return sound ? std::optional{look_up(host, static_cast<std::uint16_t>(port))} : std::nullopt;
}

SocketName look_up(const std::string& host, std::uint16_t port) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_DGRAM;
  addrinfo* first = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &first))
    throw UsageError{"cannot find the address of {}: {}", config::shown(host), gai_strerror(failure)};
  const Owned<addrinfo, freeaddrinfo> list{first};
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET) return SocketName{*entry->ai_addr};
  }
  return SocketName{*list->ai_addr};
}

}  // namespace margay::client
