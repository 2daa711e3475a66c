#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include "core/failure.hpp"
#include "core/stream.hpp"

namespace margay::client {
namespace {

class TcpStream final : public Stream {
 public:
  TcpStream(const Destination& destination, Time deadline)
      : name_{name_of(destination)}, is_raw_{destination.framing == config::Framing::kRaw} {
    const SocketName peer{destination.address, destination.interface};
    socket_ = FileDescriptor{
        checked(socket(peer.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), "make a TCP socket")};
    set(IPPROTO_TCP, TCP_NODELAY, 1, "turn off Nagle's algorithm");
    if (destination.interface != 0)
      set(SOL_SOCKET, SO_BINDTOIFINDEX, destination.interface, "keep a socket to one interface");

    int cause = connect(socket_.get(), peer.get(), peer.size()) == 0 ? 0 : errno;
    if (cause == EINPROGRESS) cause = await_connection(deadline);
    if (cause == ECONNREFUSED) throw Failure{Fault::kRefused, "refused: nothing listens on {}", name_};
    if (cause == ECONNRESET || cause == EPIPE) report_end(cause);
    if (cause != 0) throw Failure{Fault::kSystem, "cannot connect to {}: {}", name_, errno_text(cause)};
  }

  std::size_t write(std::string_view first, std::string_view second) override {
    std::array parts{iovec{const_cast<char*>(first.data()), first.size()},
                     iovec{const_cast<char*>(second.data()), second.size()}};
    msghdr message{};
    message.msg_iov = parts.data();
    message.msg_iovlen = parts.size();
    const ssize_t size = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (size >= 0) return static_cast<std::size_t>(size);
    if (errno != EAGAIN && write_error_ == 0) {
      write_error_ = errno;
      shutdown(socket_.get(), SHUT_RDWR);  // Whatever the error was, `read` now comes to an end.
    }
    return 0;
  }

  bool read(ByteQueue& into) override {
    const std::span<char> room = into.room(read_bytes_);
    const ssize_t size = recv(socket_.get(), room.data(), room.size(), 0);
    if (size < 0 && errno == EAGAIN) return false;
    if (size <= 0) report_end(size < 0 ? errno : write_error_);
    into.grow(static_cast<std::size_t>(size));
    if (static_cast<std::size_t>(size) == room.size()) read_bytes_ = std::min(2 * read_bytes_, kLargestRead);
    return true;
  }

  [[nodiscard]] bool delivered() const override {
    int unacknowledged = 0;
    return ioctl(socket_.get(), SIOCOUTQ, &unacknowledged) == 0 && unacknowledged == 0;
  }

  [[nodiscard]] Watched watched(bool for_room) const override { return watching(socket_.get(), for_room); }

 private:
  static constexpr std::size_t kLargestRead = 1 << 20;

  void set(int level, int option, unsigned value, std::string_view action) {
    checked(setsockopt(socket_.get(), level, option, &value, sizeof value), action);
  }

  /// Returns an errno, or 0.
  int await_connection(Time deadline) {
    while (!wait_for(watched(true), deadline)) {
      if (Clock::now() < deadline) continue;
      throw Failure{Fault::kNoReply,
                    "cannot connect to {}: no answer in time; check the address and any firewall", name_};
    }
    int cause = 0;
    socklen_t size = sizeof cause;
    checked(getsockopt(socket_.get(), SOL_SOCKET, SO_ERROR, &cause, &size), "read the socket's state");
    return cause;
  }

  /// Linux gives EPIPE for a reset that follows an orderly close.
  [[noreturn]] void report_end(int cause) const {
    if (cause == 0 || cause == EPIPE) {
      throw Failure{Fault::kDisconnected, "{} closed the connection: {}", name_,
                    is_raw_ ? "a raw request failed, the length has another size, or the server is stopping"
                            : "the server is stopping, or the service has another framing"};
    }
    if (cause != ECONNRESET)
      throw Failure{Fault::kDisconnected, "the connection to {} failed: {}", name_, errno_text(cause)};
    throw Failure{Fault::kDisconnected,
                  "{} reset the connection: check the service's framing, max_connections, idle_timeout and "
                  "message_timeout, and that the server still runs",
                  name_};
  }

  std::string name_;
  bool is_raw_;
  FileDescriptor socket_;
  int write_error_ = 0;
  std::size_t read_bytes_ =
      4096;  ///< It grows with the traffic, so thousands of quiet connections stay small.
};

}  // namespace

std::unique_ptr<Stream> connect_tcp(const Destination& destination, Time deadline) {
  return std::make_unique<TcpStream>(destination, deadline);
}

}  // namespace margay::client
