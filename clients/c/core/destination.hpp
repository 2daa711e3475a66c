#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/socket_name.hpp"
#include "config/config.hpp"

/// The core of libmargay-client, which `margay call` and `margay load` also link.
namespace margay::client {

inline constexpr std::size_t kMaxDatagram = 65507;
/// On a connection, header included.
inline constexpr std::size_t kMaxMessage = std::size_t{16} << 20U;

enum class Transport : std::uint8_t { kUdp, kTcp, kRdma };

/// Where a service is, and how it is spoken to.
struct Destination {
  [[nodiscard]] bool is_connected() const { return transport != Transport::kUdp; }
  /// The most bytes that the transport takes in a body, whatever the service does.
  [[nodiscard]] std::size_t body_limit() const;
  /// What sets that limit, as the subject of a sentence.
  [[nodiscard]] const char* limited_by() const;

  Transport transport = Transport::kUdp;
  IpEndpoint address;
  unsigned interface = 0;  ///< The index of the one to send by, or 0 to follow Linux's routes.
  config::Framing framing = config::Framing::kMargay;
  std::size_t header_bytes = 16;
  std::size_t length_bytes = 4;  ///< Before each message on a connection. The sockperf framing has none.
};

/// `udp`, `tcp` or `rdma`.
[[nodiscard]] const char* name_of(Transport transport);
/// As a user would type it.
[[nodiscard]] std::string name_of(const Destination& destination);

/// Takes `tcp://` or `rdma://` off the front of `word`. With neither, the transport is UDP.
[[nodiscard]] Transport take_scheme(std::string_view& word);

/// A scheme, if any, and a peer, in the margay framing. Nothing if `word` has another form. Throws a
/// UsageError if it names no place that the transport could reach.
[[nodiscard]] std::optional<Destination> parse_destination(std::string_view word);

/// Whether a word was meant as HOST:PORT, with or without a scheme, though it may be a faulty one.
[[nodiscard]] bool looks_like_peer(std::string_view word);

/// `192.0.2.1:7070`, `[2001:db8::1]:7070`, `[fe80::1%eth0]:7070` or `NAME:7070`. Nothing if it has none of
/// those forms. Throws a UsageError if the name or the interface is unknown.
[[nodiscard]] std::optional<SocketName> parse_peer(std::string_view word);

/// A name that has addresses of both families stands for its IPv4 one, since `localhost` must lead to
/// 127.0.0.1, where a server listens by default. Throws a UsageError if it has none.
[[nodiscard]] SocketName look_up(const std::string& host, std::uint16_t port);

}  // namespace margay::client
