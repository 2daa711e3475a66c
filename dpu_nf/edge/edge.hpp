#pragma once

#include <concepts>
#include <span>

#include "framing/framing.hpp"
#include "metrics/ledger.hpp"

namespace margay::nf {

/// The port's own handle for a received packet: where the payload lies and how to answer.
using Origin = void*;

struct Datagram {
  Origin origin;
  std::span<const std::byte> payload;  ///< Valid until the origin goes back to the port.
  config::SocketAddress client;
  std::uint16_t service_port;
  /// Unless it is zero, the port has left the UDP checksum for the group to finish, with `intact`.
  std::uint32_t header_sum = 0;
};

struct Reply {
  Origin origin = nullptr;
  std::span<const std::byte> body;
  framing::Header header{};  ///< Zero after `header_bytes`, unless that is zero.
  std::uint32_t header_bytes = 0;
  ServiceLedger* account = nullptr;  ///< Null for news of a failure, which has been counted already.
};

struct Burst {
  unsigned frames = 0;  ///< Of any kind. Fewer than were asked for means that the queue is empty.
  unsigned datagrams = 0;
};

/// A receive and transmit queue pair. Each origin goes back exactly once, by `transmit` or `release`.
template <class T>
concept Port = requires(T port, std::span<Datagram> datagrams, Tally<Frame>& other_frames,
                        std::span<const Reply> replies, std::span<const Origin> origins) {
  { port.receive(datagrams, other_frames) } -> std::same_as<Burst>;
  // Returns how many were sent, from the front.
  { port.transmit(replies) } -> std::same_as<std::size_t>;
  port.release(origins);
};

/// Frames that are received at once. At 32, the prefetches of their admission come faster than a core takes
/// them.
inline constexpr unsigned kBurst = 16;

}  // namespace margay::nf
