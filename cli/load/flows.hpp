#pragma once

#include <sys/epoll.h>
#include <sys/socket.h>

#include <array>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/handles.hpp"
#include "framing/framing.hpp"
#include "load/plan.hpp"

namespace margay::load {

/// One socket for each flow, sent to and read in bursts. Only `wait` blocks.
class Flows {
 public:
  static constexpr std::size_t kBurst = 32;

  struct Request {
    framing::Header header{};
    std::string_view body;
  };
  using Receiver = std::function<void(std::size_t flow, std::string_view datagram, Time now)>;

  explicit Flows(const Plan& plan);

  /// Returns how many of the first it sent.
  std::size_t send(std::size_t flow, std::span<Request> burst);
  /// Passes on what has come, up to a bound. False if nothing had.
  bool receive(const Receiver& receiver);
  /// Returns early when something comes.
  void wait(Duration limit) const;

  /// Datagrams that came and found a socket's buffer full.
  [[nodiscard]] std::uint64_t drops() const;
  /// The latest errno, or 0.
  [[nodiscard]] int error() const { return error_; }
  /// Whether a socket was ever too full to take a request.
  [[nodiscard]] bool filled() const { return filled_; }

 private:
  /// The count that sendmmsg or recvmmsg returned, or 0 with its error noted.
  std::size_t moved(int count);

  std::size_t header_bytes_;
  FileDescriptor epoll_;
  std::vector<FileDescriptor> sockets_;
  int error_ = 0;
  bool filled_ = false;

  std::vector<epoll_event> ready_;
  std::vector<char> room_;
  std::vector<iovec> incoming_parts_;
  std::vector<mmsghdr> incoming_;
  std::array<std::array<iovec, 2>, kBurst> outgoing_parts_{};
  std::array<mmsghdr, kBurst> outgoing_{};
};

}  // namespace margay::load
