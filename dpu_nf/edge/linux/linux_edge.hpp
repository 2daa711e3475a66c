#pragma once

#include "edge/linux/socket_receiver.hpp"
#include "edge/linux/socket_sender.hpp"
#include "edge/linux/socket_set.hpp"

namespace margay::nf {

/// One group's UDP sockets, as an Edge. A message's handle is a Datagram.
class LinuxEdge : public ConfirmedOnArrival {
 public:
  /// `sockets` must outlive the edge.
  LinuxEdge(const SocketSet& sockets, unsigned queue)
      : receiver_{sockets.of_queue(queue).listeners, sockets.own_traffic(), pool_},
        sender_{sockets.of_queue(queue).collectors} {}

  /// Takes up a change of the set. `wake_for` must be called anew.
  void follow(const GroupSockets& sockets) {
    receiver_.listen_to(sockets.listeners);
    sender_.set_collectors(sockets.collectors);
  }

  Received receive(std::span<Arrival, kBurst> arrivals, EdgeCounters& counters) {
    return receiver_.receive(arrivals, counters);
  }
  void wait(Duration limit) { receiver_.wait(limit); }
  /// As in Readiness.
  void wake_for(int descriptor) { receiver_.wake_for(descriptor); }

  [[nodiscard]] static std::uint32_t longest_send() { return ring::kMaxBody; }
  [[nodiscard]] std::size_t send_room() const { return sender_.room(); }
  SendProgress send(std::span<const Send> sends, Time now) {
    const SendProgress progress = sender_.send(sends, now);
    for (const Send& sent : sends) give_back(sent.handle);
    return progress;
  }
  void send_or_drop(std::span<const Send> sends) {
    sender_.send_or_drop(sends);
    for (const Send& sent : sends) give_back(sent.handle);
  }
  static IpEndpoint sender_of(MessageHandle handle) {
    return static_cast<Datagram*>(handle)->path.peer.endpoint();
  }
  MessageHandle blank() { return &pool_.take(0); }
  void release(std::span<const MessageHandle> handles) {
    for (MessageHandle handle : handles) give_back(handle);
  }

 private:
  void give_back(MessageHandle handle) { pool_.give_back(*static_cast<Datagram*>(handle)); }

  DatagramPool pool_;
  SocketReceiver receiver_;
  SocketSender sender_;
};

static_assert(WaitingEdge<LinuxEdge>);

}  // namespace margay::nf
