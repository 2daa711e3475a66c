#pragma once

#include <vector>

#include "host/channel_handoff.hpp"
#include "service/dispatcher.hpp"

namespace margay::nf {

/// A group's dealings with one host: its workers there, and the channel to them while the host is up.
class RemoteHost {
 public:
  [[nodiscard]] ChannelHandoff& handoff() { return handoff_; }
  void add_worker(Dispatcher& dispatcher) {
    workers_.push_back(&dispatcher.add_worker(static_cast<std::uint32_t>(workers_.size())));
  }

  /// Takes, drains or gives back the channel, as the control thread and the channel's health require.
  void follow_handoff();
  /// Posts one chain, polls, and finishes the batches that have come back. Returns the work done.
  unsigned exchange(Time now, Ledger& ledger);

 private:
  void let_go(bool may_retry);
  void requeue();

  ChannelHandoff handoff_;
  Channel* channel_ = nullptr;
  std::vector<Worker*> workers_;
};

}  // namespace margay::nf
