#pragma once

#include <atomic>

#include "host/link/channel.hpp"

namespace margay::nf {

/// Where a control thread lends one host's channel to one lcore, with neither waiting for the other.
/// The control thread owns the channel, and touches it only while the handoff is empty or has failed.
struct ChannelHandoff {
  enum class State : std::uint8_t {
    kEmpty,
    kOffered,
    kInUse,
    kFailed,  ///< Its requests wait for an order to abandon it, which says whether they may run again.
  };
  enum class Order : std::uint8_t {
    kServe,
    kDrain,           ///< Send no new requests, and let go once every reply has been read.
    kAbandon,         ///< Let go now.
    kAbandonFaulted,  ///< The same, but a request may have caused it, so none runs again.
  };

  /// `described` has the description of each worker's service, and lasts as long as the channel.
  void offer(Channel& offered, std::span<const std::string_view> described = {}) {
    channel = &offered;
    descriptions = described;
    order = Order::kServe;
    state = State::kOffered;
  }

  [[nodiscard]] std::string_view description_of(std::size_t worker) const {
    return worker < descriptions.size() ? descriptions[worker] : "";
  }

  Channel* channel = nullptr;
  std::span<const std::string_view> descriptions;
  std::atomic<Order> order = Order::kServe;  ///< Written by the control thread.
  std::atomic<State> state = State::kEmpty;  ///< After an offer, written by the lcore.
};

}  // namespace margay::nf
