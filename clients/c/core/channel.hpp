#pragma once

#include <functional>
#include <memory>
#include <string_view>

#include "core/destination.hpp"
#include "core/poller.hpp"
#include "framing/framing.hpp"

namespace margay::client {

/// Whole messages to and from one service, on any transport. Once it is open, nothing waits.
///
/// Trouble on the network is thrown as a Failure. That is the end of a connection, but not of a UDP socket.
class Channel {
 public:
  using Receiver = std::function<void(std::string_view message)>;

  virtual ~Channel() = default;

  /// Copies whatever it does not send at once.
  virtual void queue(const framing::Header& header, std::string_view body) = 0;
  /// Sends as much of the queue as the transport takes. Call it after `queue`, and after `receive`.
  virtual void flush() = 0;
  /// Passes on the messages that have come, up to a bound. False if not a byte had.
  virtual bool receive(const Receiver& receiver) = 0;

  /// The bytes in the queue.
  [[nodiscard]] virtual std::size_t unsent() const = 0;
  /// Whether closing now would lose nothing that was queued. No event tells when this changes.
  [[nodiscard]] virtual bool delivered() const = 0;
  /// It changes with `unsent`.
  [[nodiscard]] virtual Watched watched() const = 0;
};

/// Throws a Failure if no connection is made by `deadline`.
[[nodiscard]] std::unique_ptr<Channel> open_channel(const Destination& destination, Time deadline);

}  // namespace margay::client
