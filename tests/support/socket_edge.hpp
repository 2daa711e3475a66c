#pragma once

#include <sys/socket.h>

#include <algorithm>
#include <deque>

#include "base/errors.hpp"
#include "base/socket_name.hpp"
#include "config/fragments.hpp"
#include "control/stream.hpp"
#include "edge/edge.hpp"
#include "ring/format.hpp"

namespace margay::testing {

/// An Edge over one UDP socket for each service, on loopback.
class SocketEdge : public nf::ConfirmedOnArrival {
 public:
  explicit SocketEdge(const config::Config& config)
      : longest_send_{config::largest_datagram(config.network.mtu)} {
    for (const config::Service& service : config.services) {
      FileDescriptor socket{checked(::socket(AF_INET, SOCK_DGRAM, 0), "open a socket")};
      const int bytes = 4 << 20;
      if (setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof bytes) != 0) {
        setsockopt(socket.get(), SOL_SOCKET, SO_RCVBUF, &bytes, sizeof bytes);
      }
      const SocketName address{IpEndpoint{IpAddress::v4(INADDR_LOOPBACK), service.udp_port}};
      checked(bind(socket.get(), address.get(), address.size()), "bind a UDP port");
      sockets_.push_back({std::move(socket), service.udp_port});
    }
  }

  nf::Received receive(std::span<nf::Arrival, nf::kBurst> arrivals, nf::EdgeCounters& /*counters*/) {
    unsigned count = 0;
    for (const Socket& socket : sockets_) {
      while (count < arrivals.size() && receive_one(socket, arrivals[count])) ++count;
    }
    return {count, count};
  }

  [[nodiscard]] std::uint32_t longest_send() const { return longest_send_; }
  [[nodiscard]] static std::size_t send_room() { return ring::kMaxBatch; }

  nf::SendProgress send(std::span<const nf::Send> replies, Time /*now*/) {
    send_or_drop(replies);
    return {.sent = replies.size()};
  }

  void send_or_drop(std::span<const nf::Send> replies) {
    for (const nf::Send& reply : replies) {
      auto* packet = static_cast<Packet*>(reply.handle);
      std::copy_n(reply.header.begin(), reply.header_bytes, packet->bytes.begin());
      std::ranges::copy(reply.body, packet->bytes.begin() + reply.header_bytes);
      checked(sendto(packet->socket, packet->bytes.data(), reply.size(), 0,
                     reinterpret_cast<const sockaddr*>(&packet->client), sizeof packet->client),
              "send a reply");
      unused_.push_back(packet);
    }
  }

  void release(std::span<const nf::MessageHandle> handles) {
    for (nf::MessageHandle handle : handles) unused_.push_back(static_cast<Packet*>(handle));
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

  bool receive_one(const Socket& socket, nf::Arrival& arrival) {
    if (unused_.empty()) unused_.push_back(&packets_.emplace_back());
    Packet& packet = *unused_.back();
    packet.socket = socket.descriptor.get();
    socklen_t address_bytes = sizeof packet.client;
    const ssize_t bytes = recvfrom(packet.socket, packet.bytes.data(), packet.bytes.size(), MSG_DONTWAIT,
                                   reinterpret_cast<sockaddr*>(&packet.client), &address_bytes);
    if (bytes < 0) return false;
    unused_.pop_back();
    arrival = {{&packet, packet.bytes.data(), static_cast<std::uint32_t>(bytes)},
               {IpAddress::v4(ntohl(packet.client.sin_addr.s_addr)), ntohs(packet.client.sin_port)},
               socket.port};
    return true;
  }

  std::uint32_t longest_send_;
  std::vector<Socket> sockets_;
  std::deque<Packet> packets_;
  std::vector<Packet*> unused_;
};

}  // namespace margay::testing
