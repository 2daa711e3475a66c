#pragma once

#include <poll.h>
#include <sys/epoll.h>

#include <span>

#include "base/clock.hpp"
#include "edge/linux/udp_socket.hpp"

namespace margay::nf {

/// Tells which of a group's sockets are worth reading, and sleeps until one is.
class Readiness {
 public:
  explicit Readiness(std::vector<UdpSocket*> sockets);

  /// Valid until the next call.
  [[nodiscard]] std::span<UdpSocket* const> worth_reading() { return epoll_ ? ask_epoll() : sockets_; }
  void wait(Duration limit);
  /// `wait` also ends while this is readable. A negative one is ignored.
  void wake_for(int descriptor) { watched_.push_back({descriptor, POLLIN, 0}); }

 private:
  /// Up to this many are simply tried. That costs about as much as asking, and saves a call when one is
  /// ready.
  static constexpr std::size_t kFewSockets = 2;

  std::span<UdpSocket* const> ask_epoll();

  std::vector<UdpSocket*> sockets_;
  FileDescriptor epoll_;
  std::vector<epoll_event> events_;
  std::vector<pollfd> watched_;
};

}  // namespace margay::nf
