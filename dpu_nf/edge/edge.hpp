#pragma once

#include <concepts>
#include <span>

#include "base/ip.hpp"
#include "framing/framing.hpp"
#include "metrics/ledger.hpp"
#include "unaligned.hpp"

namespace margay::nf {

/// An edge's own record of a message: where its bytes lie, and how to answer it. Each goes back to the edge
/// exactly once: in a send, by `release`, or when `confirm` refuses it.
using MessageHandle = void*;

struct Message {
  /// Valid until the handle goes back.
  [[nodiscard]] std::span<const std::byte> bytes() const { return {data, size}; }

  MessageHandle handle = nullptr;
  const std::byte* data = nullptr;
  std::uint32_t size = 0;
  /// Unless it is zero, the edge has yet to learn whether the message came intact. Only the edge reads it.
  std::uint32_t unconfirmed = 0;
};

/// Whether an edge has the whole of a message. If not, it hands over the start, so that the sender can be
/// told.
enum class Receipt : std::uint8_t {
  kWhole,
  kTooLarge,  ///< The edge never takes one so long.
  kNoRoom,    ///< Too many others were arriving in pieces.
};

struct Arrival {
  /// Whether it is whole, and was sent to that port of one machine. It takes one comparison.
  [[nodiscard]] bool is_plainly_for(std::uint16_t port) const {
    static_assert(offsetof(Arrival, multicast) == offsetof(Arrival, service_port) + 3 &&
                  Receipt::kWhole == Receipt{});
    return load<std::uint32_t>(reinterpret_cast<const std::byte*>(this) + offsetof(Arrival, service_port)) ==
           port;
  }
  void make_plainly_for(std::uint16_t port) {
    store(reinterpret_cast<std::byte*>(this) + offsetof(Arrival, service_port), std::uint32_t{port});
  }

  Message message;
  IpEndpoint sender;
  std::uint16_t service_port = 0;
  Receipt receipt = Receipt::kWhole;
  bool multicast = false;  ///< It was sent to one of the service's groups.
};

inline constexpr std::uint32_t kToSender = ~std::uint32_t{0};

/// The answer to a message.
struct Send {
  [[nodiscard]] std::size_t size() const { return header_bytes + body.size(); }

  MessageHandle handle = nullptr;
  std::span<const std::byte> body;  ///< The edge must not keep it after the call.
  framing::Header header{};         ///< Zero after `header_bytes`, unless that is zero.
  std::uint32_t header_bytes = 0;
  std::uint32_t to = kToSender;  ///< Or the index in the config of the service to whose `reply_to` it goes.
  ServiceLedger* account = nullptr;  ///< The group's own note. Edges ignore it.
};

struct Received {
  unsigned arrivals = 0;
  /// What the edge read from its transport, messages or not. Under kBurst, nothing more is waiting.
  unsigned packets = 0;
};

/// What became of an edge's sends, from the oldest that it had. It still holds those that follow.
struct SendProgress {
  std::size_t sent = 0;
  std::size_t lost = 0;
};

/// Where an edge counts what it receives and makes no message of.
using EdgeCounters = Tally<Frame>;

/// Messages that are received at once. At 32, the prefetches of their admission come faster than a core takes
/// them.
inline constexpr unsigned kBurst = 16;
/// The most that a group receives before it gives back the messages that it refuses.
inline constexpr unsigned kMostPacketsPerPass = 256;

/// A way for messages to enter and leave a group. No call waits.
///
/// An edge may put off checking a message until its bytes are copied anyway. So before a message is answered
/// or counted, and within the pass that received it, either `confirm` or `Edge::copy_body` must accept it.
template <class T>
concept Edge = requires(T edge, std::span<Arrival, kBurst> arrivals, EdgeCounters& counters, Message& message,
                        std::span<const Send> sends, std::span<const MessageHandle> handles, Time now) {
  { edge.receive(arrivals, counters) } -> std::same_as<Received>;
  // False if the message is damaged. The edge has then counted it, and taken it back.
  { edge.confirm(message, counters) } -> std::same_as<bool>;
  // There is also `T::copy_body(message, header_bytes, to, copy)`, as in ConfirmedOnArrival.

  // The most bytes in a send.
  { edge.longest_send() } -> std::same_as<std::uint32_t>;
  // How many more `send` takes. While the edge holds none, it is at least ring::kMaxBatch.
  { edge.send_room() } -> std::same_as<std::size_t>;
  // Sends what it holds and then these, and holds what cannot leave yet. It gives up on a dead transport.
  { edge.send(sends, now) } -> std::same_as<SendProgress>;
  // Sends those that can leave at once without delaying any that it holds, and drops the others.
  edge.send_or_drop(sends);
  edge.release(handles);
};

/// An edge that can also sleep until a message comes, or for as long as it is told.
template <class T>
concept WaitingEdge = Edge<T> && requires(T edge, Duration limit) { edge.wait(limit); };

/// An edge that may keep messages back. A group that no longer receives takes those with `hand_over`, until
/// that returns zero, so that its ledger has them all.
template <class T>
concept HoldingEdge =
    Edge<T> && requires(T edge, std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
      { edge.hand_over(arrivals, counters) } -> std::same_as<unsigned>;
    };

/// An edge that can send what nobody asked for, to a `reply_to`. A blank handle is null if it has none to
/// spare.
template <class T>
concept OriginatingEdge = Edge<T> && requires(T edge) {
  { edge.blank() } -> std::same_as<MessageHandle>;
};

/// The part of Edge for one that hands over only what it knows to be intact.
struct ConfirmedOnArrival {
  static bool confirm(Message& /*message*/, EdgeCounters& /*counters*/) { return true; }

  /// Has `copy`, one of host/link/body_copy.hpp, write what follows the header to `to`. False if that shows
  /// the message to be damaged, which is left for `confirm` to act on.
  static bool copy_body(const Message& message, std::uint32_t header_bytes, std::byte* to, auto& copy) {
    copy(message.bytes().subspan(header_bytes), to);
    return true;
  }
};

}  // namespace margay::nf
