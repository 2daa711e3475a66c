#pragma once

#include <linux/sockios.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/handles.hpp"
#include "edge/stream/byte_stream.hpp"
#include "edge/tcp/tcp_roster.hpp"

namespace margay::nf {

/// Makes the socket's close a reset.
inline void reset_on_close(const FileDescriptor& socket) {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

/// A non-blocking socket that epoll watches for edges. A call that moves less than it was asked to has shown
/// that the next would move nothing.
class TcpStream final : public ByteStream {
 public:
  TcpStream(FileDescriptor socket, TcpRoster& roster) : socket_{std::move(socket)}, roster_{roster} {
    ++roster.count;
  }
  TcpStream(const TcpStream&) = delete;
  TcpStream& operator=(const TcpStream&) = delete;
  ~TcpStream() override {
    --roster_.count;
    if (roster_.latest == this) roster_.latest = nullptr;
  }

  void note(std::uint32_t events) {
    hung_up_ |= (events & (EPOLLRDHUP | EPOLLHUP)) != 0;
    readable |= hung_up_ || (events & EPOLLIN) != 0;
    writable |= (events & EPOLLOUT) != 0;
    if ((events & EPOLLERR) != 0) fault = Closed::kBroken;
    wake();
  }

  std::size_t read(std::span<std::byte> to) override {
    const ssize_t result = recv(socket_.get(), to.data(), to.size(), 0);
    ended = result == 0;
    const std::size_t count = moved(result);
    // The end of the stream has had its edge already.
    readable = count == to.size() || (hung_up_ && count > 0);
    return count;
  }

  std::size_t write(std::span<const iovec> from) override {
    msghdr message{};
    message.msg_iov = const_cast<iovec*>(from.data());  // NOLINT(*-const-cast): msghdr has none
    message.msg_iovlen = from.size();
    const std::size_t count =
        moved(from.size() == 1 ? send(socket_.get(), from[0].iov_base, from[0].iov_len, MSG_NOSIGNAL)
                               : sendmsg(socket_.get(), &message, MSG_NOSIGNAL));
    std::size_t asked = 0;
    for (const iovec& part : from) asked += part.iov_len;
    writable = count == asked;
    return count;
  }

  /// Closing a socket that has unread bytes resets it, and Linux then drops what it has yet to send.
  bool finish() override {
    if (ended) return true;
    shutdown(socket_.get(), SHUT_WR);
    return undelivered() == 0;
  }

  [[nodiscard]] std::size_t undelivered() const override {
    int unacknowledged = 0;
    return ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 ? static_cast<std::size_t>(unacknowledged)
                                                                : 0;
  }

  void abort() override { reset_on_close(socket_); }

 private:
  std::size_t moved(ssize_t result) {
    if (result >= 0) return static_cast<std::size_t>(result);
    if (errno != EAGAIN) fault = Closed::kBroken;
    return 0;
  }

  FileDescriptor socket_;
  TcpRoster& roster_;
  bool hung_up_ = false;
};

}  // namespace margay::nf
