#pragma once

#include <vector>

#include "host/channel_handoff.hpp"
#include "service/service.hpp"

namespace margay::nf {

/// A group's dealings with one host: its workers there, and the channel to them while the host is up.
class RemoteHost {
 public:
  /// `index` is the host's in the config.
  explicit RemoteHost(std::uint32_t index) : index_{index} {}

  [[nodiscard]] ChannelHandoff& handoff() { return *handoff_; }
  void add_worker(Service& service);
  // These two change its workers while it has no channel, given the service of each that it is to have. Call
  // the first for every host before the second, so that a service which moves always has some.
  /// Adds those that are missing, and lets requests wait for them all.
  void gain_workers(std::span<Service* const> wanted, Time now);
  void shed_workers();

  /// Takes, drains, pauses or gives back the channel, as the control thread and the channel's health require.
  void follow_handoff(Time now);
  /// Whether the channel in use has failed, or has a new order, since then.
  [[nodiscard]] bool has_news() const {
    return channel_ != nullptr && (handoff_->order.load(std::memory_order_relaxed) != followed_order_ ||
                                   channel_->failure() != followed_failure_);
  }

  /// Whether requests may be waiting for the control thread's next step.
  [[nodiscard]] bool is_changing(Time now) const {
    return channel_ != nullptr ? followed_order_ != ChannelHandoff::Order::kServe
                               : expected_until_ && now - let_go_at_ < std::chrono::seconds{1};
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
    const ChannelHandoff::Place* place = nullptr;
    std::optional<Time> stopped_at{};  ///< While it settles, and has yet to finish.
    Duration took_to_finish{};
  };

  void take_channel();
  void give_up_failed_workers(Time now);
  void try_suspects();
  void drain();
  void settle(Time now);
  void pause(Time now);
  [[nodiscard]] bool is_at_work(const ServiceWorker& each, Time now) const;
  /// With `wait`, requests stay queued for the next channel.
  void let_go(Service::Rerun rerun, bool wait, Time now);
  void expect_channel(Time now);
  void stop_expecting();
  static void requeue(std::span<const ServiceWorker> workers);
  /// Moves one slice of a wide reply, for each worker in turn.
  void fetch_slice();

  std::uint32_t index_;
  std::unique_ptr<ChannelHandoff> handoff_ = std::make_unique<ChannelHandoff>();
  Channel* channel_ = nullptr;
  ChannelHandoff::Order followed_order_ = ChannelHandoff::Order::kServe;
  const char* followed_failure_ = nullptr;
  std::vector<ServiceWorker> workers_;    ///< Those that the channel has, in its order.
  std::vector<std::uint32_t> set_aside_;  ///< The workers whose oldest batch is being fetched in slices.
  std::vector<ServiceWorker> wanted_;     ///< In the order of the ask.
  std::vector<ServiceWorker> unwanted_;
  std::optional<Time> expected_until_;  ///< Requests wait for workers that cannot take them.
  Time let_go_at_;
  std::vector<Service*> suspects_;  ///< Of the last fault. All but the last are paused.
};

}  // namespace margay::nf
