#pragma once

#include <vector>

#include "host/channel_handoff.hpp"
#include "service/service.hpp"

namespace margay::nf {

/// A group's dealings with one host: its workers there, and the channel to them while the host is up.
class RemoteHost {
 public:
  [[nodiscard]] ChannelHandoff& handoff() { return handoff_; }
  void add_worker(Service& service) {
    workers_.push_back({&service, &service.workers().add(static_cast<std::uint32_t>(workers_.size()))});
    set_aside_.reserve(workers_.capacity());
  }

  /// Takes, drains or gives back the channel, as the control thread and the channel's health require.
  void follow_handoff();
  /// Whether the channel in use has failed, or has a new order, since then.
  [[nodiscard]] bool has_news() const {
    return channel_ != nullptr && (handoff_.order.load(std::memory_order_relaxed) != followed_order_ ||
                                   channel_->failure() != followed_failure_);
  }

  /// Posts one chain, and polls. True if a batch has come nearer to being collected.
  bool exchange(Time now, Ledger& ledger);
  [[nodiscard]] bool has_finished() const { return channel_ != nullptr && channel_->next_finished(); }
  /// Finishes the batches that have come back, as far as `reply_room` goes. Returns how many.
  unsigned collect(std::size_t reply_room, Time now);

 private:
  struct ServiceWorker {
    Service* service;
    Worker* worker;
  };

  /// Moves one slice of a wide reply, for each worker in turn.
  void fetch_slice();
  void let_go(bool may_retry);

  ChannelHandoff handoff_;
  Channel* channel_ = nullptr;
  ChannelHandoff::Order followed_order_ = ChannelHandoff::Order::kServe;
  const char* followed_failure_ = nullptr;
  std::vector<ServiceWorker> workers_;
  std::vector<std::uint32_t> set_aside_;  ///< The workers whose oldest batch is being fetched in slices.
};

}  // namespace margay::nf
