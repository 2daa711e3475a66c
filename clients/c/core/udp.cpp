#include "core/udp.hpp"

#include <deque>

#include "base/local_addresses.hpp"
#include "core/failure.hpp"

namespace margay::client {
namespace {

/// Linux would take another interface's address for multicast over loopback, or 0.0.0.0 if there is none.
void bind_if_loopback(const FileDescriptor& socket, unsigned interface) {
  for (const LocalAddress& local : local_addresses()) {
    const IpAddress& own = local.network.address;
    if (local.interface != interface || !own.is_v4() || !own.is_loopback()) continue;
    const SocketName name{IpEndpoint{own, 0}};
    checked(bind(socket.get(), name.get(), name.size()), "send from a loopback address");
    return;
  }
}

class UdpChannel final : public Channel {
 public:
  explicit UdpChannel(const Destination& destination)
      : destination_{destination}, socket_{connect_udp(destination.address, destination.interface)} {
    const int bytes = 4 << 20;  // The replies to a whole window may come while the caller is busy.
    checked(setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes), "size a socket's buffer");
  }

  void queue(const framing::Header& header, std::string_view body) override {
    std::string datagram{reinterpret_cast<const char*>(header.data()), destination_.header_bytes};
    datagram += body;
    unsent_ += cost_of(outgoing_.emplace_back(std::move(datagram)));
  }

  void flush() override {
    for (; !outgoing_.empty(); outgoing_.pop_front()) {
      const std::string& datagram = outgoing_.front();
      if (!went_through(send(socket_.get(), datagram.data(), datagram.size(), MSG_DONTWAIT))) return;
      unsent_ -= cost_of(datagram);
    }
  }

  bool receive(const Receiver& receiver) override {
    const ssize_t size = recv(socket_.get(), room_.data(), room_.size(), MSG_DONTWAIT);
    if (!went_through(size)) return false;
    receiver({room_.data(), static_cast<std::size_t>(size)});
    return true;
  }

  [[nodiscard]] std::size_t unsent() const override { return unsent_; }
  [[nodiscard]] bool delivered() const override { return outgoing_.empty(); }
  [[nodiscard]] Watched watched() const override { return watching(socket_.get(), !outgoing_.empty()); }

 private:
  /// Never zero, though a raw datagram may be empty.
  static std::size_t cost_of(const std::string& datagram) { return datagram.size() + sizeof(std::string); }

  /// ICMP does not say which request it is about. So an error fails them all, and those in the queue stay
  /// here.
  bool went_through(ssize_t result) {
    const int cause = errno;
    if (result >= 0 || cause == EAGAIN) return result >= 0;
    outgoing_.clear();
    unsent_ = 0;
    if (cause == ECONNREFUSED)
      throw Failure{Fault::kRefused, "refused: nothing listens on {}", name_of(destination_)};
    throw Failure{Fault::kSystem, "cannot reach {}: {}", name_of(destination_), errno_text(cause)};
  }

  Destination destination_;
  FileDescriptor socket_;
  std::deque<std::string> outgoing_;
  std::size_t unsent_ = 0;
  std::array<char, 1 << 16> room_{};
};

}  // namespace

FileDescriptor connect_udp(const IpEndpoint& address, unsigned interface) {
  const std::string action = "send to " + to_string(address);
  const SocketName peer{address};
  FileDescriptor socket{checked(::socket(peer.family(), SOCK_DGRAM | SOCK_CLOEXEC, 0), action)};
  if (interface != 0) {
    checked(setsockopt(socket.get(), SOL_SOCKET, SO_BINDTOIFINDEX, &interface, sizeof interface),
            "keep a socket to one interface");
  }
  if (interface != 0 && address.address.is_v4() && address.address.is_multicast())
    bind_if_loopback(socket, interface);
  if (connect(socket.get(), peer.get(), peer.size()) == 0) return socket;
  throw Failure{Fault::kSystem, "cannot {}: {}", action, errno_text()};
}

std::unique_ptr<Channel> open_udp_channel(const Destination& destination) {
  return std::make_unique<UdpChannel>(destination);
}

}  // namespace margay::client
