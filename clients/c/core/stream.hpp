#pragma once

#include <memory>
#include <string_view>

#include "core/byte_queue.hpp"
#include "core/destination.hpp"
#include "core/poller.hpp"

namespace margay::client {

/// The bytes of a connection, in both directions. Once it is open, nothing waits.
class Stream {
 public:
  virtual ~Stream() = default;

  /// Returns how many bytes it took of `first` and then `second`. A failure is left for `read` to tell, so
  /// that the replies which came before it are not lost.
  virtual std::size_t write(std::string_view first, std::string_view second) = 0;
  /// Adds what has come, and is false if nothing had. At the end it throws a Failure, perhaps after it
  /// has added the last bytes.
  virtual bool read(ByteQueue& into) = 0;

  /// Whether the server's machine has acknowledged all that was written.
  [[nodiscard]] virtual bool delivered() const = 0;
  [[nodiscard]] virtual Watched watched(bool for_room) const = 0;
};

[[nodiscard]] std::unique_ptr<Stream> connect_tcp(const Destination& destination, Time deadline);
[[nodiscard]] std::unique_ptr<Stream> connect_rdma(const Destination& destination, Time deadline);

}  // namespace margay::client
