#pragma once

#include <netinet/tcp.h>
#include <sys/socket.h>

#include <optional>
#include <span>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "peer.hpp"

namespace margay::bench {

/// The most bytes of one read: many messages, yet few enough to stay in a core's own cache.
inline constexpr std::size_t kReadBytes = 256 << 10;

/// A connection on which nothing blocks. Its buffers are left for Linux to size, as margay's and Redis's are.
class Stream {
 public:
  explicit Stream(FileDescriptor connected) : socket_{std::move(connected)} {
    const int on = 1;
    checked(setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on), "switch Nagle's delay off");
  }

  [[nodiscard]] int descriptor() const { return socket_.get(); }

  /// Each gives the bytes that it moved, or nothing once the connection has ended.
  std::optional<std::size_t> read(std::span<std::byte> room) {
    const ssize_t result = recv(socket_.get(), room.data(), room.size(), MSG_DONTWAIT);
    return result == 0 ? std::nullopt : moved(result);
  }
  std::optional<std::size_t> write(std::span<const std::byte> bytes, int flags = 0) {
    return moved(send(socket_.get(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL | flags));
  }

 private:
  static std::optional<std::size_t> moved(ssize_t result) {
    if (result >= 0) return static_cast<std::size_t>(result);
    if (errno == EAGAIN || errno == EINTR) return 0;
    return std::nullopt;
  }

  FileDescriptor socket_;
};

}  // namespace margay::bench
