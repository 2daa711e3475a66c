#pragma once

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "edge/edge.hpp"

namespace margay::testing {

inline constexpr std::uint32_t kClientAddress = 0xC6120001;  // 198.18.0.1

/// A Port whose far end is a test. It throws if an origin comes back twice.
class MemoryPort {
 public:
  struct Packet {
    config::SocketAddress client;
    std::uint16_t service_port;
    std::string payload;
    std::uint32_t header_sum = 0;  ///< As in Datagram.
  };

  void send(Packet packet) { inbound_.push_back(std::move(packet)); }
  std::vector<Packet> take_replies() { return std::exchange(replies_, {}); }
  [[nodiscard]] std::size_t packets_held() const { return inbound_.size() + held_.size(); }
  /// Makes each `transmit` send no more than this.
  void limit_transmit(std::size_t replies) { transmit_limit_ = replies; }

  nf::Burst receive(std::span<nf::Datagram> datagrams, nf::Tally<nf::Frame>& /*other_frames*/) {
    unsigned count = 0;
    for (; count < datagrams.size() && !inbound_.empty(); inbound_.pop_front()) {
      auto packet = std::make_unique<Packet>(std::move(inbound_.front()));
      datagrams[count++] = {packet.get(), std::as_bytes(std::span{packet->payload}), packet->client,
                            packet->service_port, packet->header_sum};
      held_.emplace(datagrams[count - 1].origin, std::move(packet));
    }
    return {count, count};
  }

  std::size_t transmit(std::span<const nf::Reply> replies) {
    std::size_t sent = 0;
    for (const nf::Reply& reply : replies) {
      Packet packet = take(reply.origin);
      if (sent == transmit_limit_) continue;
      packet.payload.assign(reinterpret_cast<const char*>(reply.header.data()), reply.header_bytes);
      packet.payload.append(reinterpret_cast<const char*>(reply.body.data()), reply.body.size());
      replies_.push_back(std::move(packet));
      ++sent;
    }
    return sent;
  }

  void release(std::span<const nf::Origin> origins) {
    for (nf::Origin origin : origins) take(origin);
  }

 private:
  Packet take(nf::Origin origin) {
    const auto node = held_.extract(origin);
    if (node.empty()) throw std::logic_error{"an origin came back twice"};
    return std::move(*node.mapped());
  }

  std::deque<Packet> inbound_;
  std::map<nf::Origin, std::unique_ptr<Packet>> held_;
  std::vector<Packet> replies_;
  std::size_t transmit_limit_ = std::numeric_limits<std::size_t>::max();
};

}  // namespace margay::testing
