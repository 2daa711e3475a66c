#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "base/errors.hpp"
#include "control/stream.hpp"
#include "edge/edge.hpp"
#include "ring/format.hpp"

namespace margay::testing {

/// A Port over one UDP socket for each service, on loopback.
class SocketPort {
 public:
  explicit SocketPort(const config::Config& config) {
    for (const config::Service& service : config.services) {
      FileDescriptor socket{checked(::socket(AF_INET, SOCK_DGRAM, 0), "open a socket")};
      const int bytes = 4 << 20;
      if (setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof bytes) != 0) {
        setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
      }
      const sockaddr_in address = control::to_sockaddr({INADDR_LOOPBACK, service.udp_port});
      checked(bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address),
              "bind a UDP port");
      sockets_.push_back({std::move(socket), service.udp_port});
    }
  }

  nf::Burst receive(std::span<nf::Datagram> datagrams, nf::Tally<nf::Frame>& /*other_frames*/) {
    unsigned count = 0;
    for (const Socket& socket : sockets_) {
      while (count < datagrams.size() && receive_one(socket, datagrams[count])) ++count;
    }
    return {count, count};
  }

  std::size_t transmit(std::span<const nf::Reply> replies) {
    for (const nf::Reply& reply : replies) {
      auto* packet = static_cast<Packet*>(reply.origin);
      std::copy_n(reply.header.begin(), reply.header_bytes, packet->bytes.begin());
      std::ranges::copy(reply.body, packet->bytes.begin() + reply.header_bytes);
      checked(sendto(packet->socket, packet->bytes.data(), reply.header_bytes + reply.body.size(), 0,
                     reinterpret_cast<const sockaddr*>(&packet->client), sizeof packet->client),
              "send a reply");
      unused_.push_back(packet);
    }
    return replies.size();
  }

  void release(std::span<const nf::Origin> origins) {
    for (nf::Origin origin : origins) unused_.push_back(static_cast<Packet*>(origin));
  }

 private:
  struct Socket {
    FileDescriptor descriptor;
    std::uint16_t port;
  };

  struct Packet {
    int socket;
    sockaddr_in client;
    std::array<std::byte, ring::kMaxBody> bytes;
  };

  bool receive_one(const Socket& socket, nf::Datagram& datagram) {
    if (unused_.empty()) unused_.push_back(&packets_.emplace_back());
    Packet& packet = *unused_.back();
    packet.socket = socket.descriptor.get();
    socklen_t address_bytes = sizeof packet.client;
    const ssize_t bytes = recvfrom(packet.socket, packet.bytes.data(), packet.bytes.size(), MSG_DONTWAIT,
                                   reinterpret_cast<sockaddr*>(&packet.client), &address_bytes);
    if (bytes < 0) return false;
    unused_.pop_back();
    datagram = {&packet,
                std::span{packet.bytes}.first(static_cast<std::size_t>(bytes)),
                {ntohl(packet.client.sin_addr.s_addr), ntohs(packet.client.sin_port)},
                socket.port};
    return true;
  }

  std::vector<Socket> sockets_;
  std::deque<Packet> packets_;
  std::vector<Packet*> unused_;
};

}  // namespace margay::testing
