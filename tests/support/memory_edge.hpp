#pragma once

#include <algorithm>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "config/fragments.hpp"
#include "edge/dpdk/late_checksum.hpp"

namespace margay::testing {

inline constexpr IpAddress kClientAddress = IpAddress::v4(0xC6120001);  // 198.18.0.1

/// An Edge whose far end is a test. It confirms messages as the DPDK edge does, and throws if the group
/// breaks its side of the concept.
class MemoryEdge : public nf::LateChecksum {
 public:
  struct Packet {
    IpEndpoint client;
    std::uint16_t service_port;
    std::string payload;
    std::uint32_t header_sum = 0;  ///< As in LateChecksum.
  };

  /// A client sends it.
  void deliver(Packet packet) { inbound_.push_back(std::move(packet)); }
  std::vector<Packet> take_replies() { return std::exchange(replies_, {}); }
  [[nodiscard]] std::size_t packets_held() const {
    return inbound_.size() + received_.size() + unsent_.size();
  }
  /// Lets only this many more leave, until it is called again.
  void allow_sends(std::size_t count) { allowed_ = count; }
  /// Loses all that cannot leave at once.
  void stop_holding() { holds_ = false; }

  nf::Received receive(std::span<nf::Arrival, nf::kBurst> arrivals, nf::EdgeCounters& /*counters*/) {
    unsigned count = 0;
    for (; count < arrivals.size() && !inbound_.empty(); inbound_.pop_front()) {
      auto packet = std::make_unique<Packet>(std::move(inbound_.front()));
      packet->payload.reserve(packet->payload.size() + ring::kAlignment);  // A link may gather its padding.
      const nf::Message message{packet.get(), reinterpret_cast<const std::byte*>(packet->payload.data()),
                                static_cast<std::uint32_t>(packet->payload.size()), packet->header_sum};
      arrivals[count++] = {message, packet->client, packet->service_port};
      received_.emplace(message.handle, std::move(packet));
    }
    return {count, count};
  }

  bool confirm(nf::Message& message, nf::EdgeCounters& counters) {
    if (intact(message)) return true;
    ++counters[nf::Frame::kBadChecksum];
    take(message.handle);
    return false;
  }

  [[nodiscard]] static std::uint32_t longest_send() {
    return config::largest_datagram(config::Network{}.mtu);
  }
  [[nodiscard]] std::size_t send_room() const { return ring::kMaxBatch - unsent_.size(); }

  nf::SendProgress send(std::span<const nf::Send> sends, Time /*now*/) {
    if (sends.size() > send_room()) throw std::logic_error{"more sends than there is room for"};
    for (const nf::Send& each : sends) unsent_.push_back(answer(each));
    nf::SendProgress progress;
    for (; allowed_ > 0 && !unsent_.empty(); unsent_.pop_front(), --allowed_, ++progress.sent) {
      replies_.push_back(std::move(unsent_.front()));
    }
    if (!holds_) progress.lost = std::exchange(unsent_, {}).size();
    return progress;
  }

  void send_or_drop(std::span<const nf::Send> sends) {
    for (const nf::Send& each : sends) {
      Packet packet = answer(each);
      if (allowed_ == 0 || !unsent_.empty()) continue;
      --allowed_;
      replies_.push_back(std::move(packet));
    }
  }

  static IpEndpoint sender_of(nf::MessageHandle handle) { return static_cast<Packet*>(handle)->client; }

  void release(std::span<const nf::MessageHandle> handles) {
    for (nf::MessageHandle handle : handles) take(handle);
  }

 private:
  Packet take(nf::MessageHandle handle) {
    const auto node = received_.extract(handle);
    if (node.empty()) throw std::logic_error{"a handle came back twice"};
    return std::move(*node.mapped());
  }

  Packet answer(const nf::Send& send) {
    Packet packet = take(send.handle);
    packet.payload.assign(reinterpret_cast<const char*>(send.header.data()), send.header_bytes);
    packet.payload.append(reinterpret_cast<const char*>(send.body.data()), send.body.size());
    return packet;
  }

  std::deque<Packet> inbound_;
  std::map<nf::MessageHandle, std::unique_ptr<Packet>> received_;
  std::deque<Packet> unsent_;
  std::vector<Packet> replies_;
  std::size_t allowed_ = std::numeric_limits<std::size_t>::max();
  bool holds_ = true;
};

}  // namespace margay::testing
