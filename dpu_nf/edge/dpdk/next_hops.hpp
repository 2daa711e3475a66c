#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <vector>

#include "config/config.hpp"

namespace margay::nf {

/// The MAC addresses of the next hops. A next hop is the neighbour that takes the frames for a unicast
/// `reply_to`: the collector itself or, if that is on another network, the gateway. Any thread may use this,
/// and none waits.
class NextHops {
 public:
  explicit NextHops(const config::Config& config);

  /// Each once. A hop's number is its place here.
  [[nodiscard]] std::span<const IpAddress> addresses() const { return addresses_; }
  [[nodiscard]] std::optional<std::size_t> find(const IpAddress& neighbour) const;
  /// The hop of a unicast `reply_to` of the config's.
  [[nodiscard]] std::size_t towards(const IpAddress& collector) const;

  [[nodiscard]] std::optional<config::MacAddress> mac(std::size_t hop) const {
    const std::uint64_t word = states_[hop].mac.load(std::memory_order_relaxed);
    if (word == 0) return std::nullopt;
    config::MacAddress mac;
    std::memcpy(mac.data(), &word, mac.size());
    return mac;
  }
  void learn(std::size_t hop, const config::MacAddress& mac);
  /// Its replies are lost until it is learnt again.
  void forget(std::size_t hop) { states_[hop].mac.store(0, std::memory_order_relaxed); }
  /// Whether it has been learnt since the last such call.
  bool take_news(std::size_t hop) { return states_[hop].news.exchange(false, std::memory_order_relaxed); }

 private:
  struct State {
    std::atomic<std::uint64_t> mac = 0;  ///< Zero while it is unknown.
    std::atomic<bool> news = false;
  };

  const config::Network& network_;
  std::vector<IpAddress> addresses_;
  std::vector<State> states_;
};

}  // namespace margay::nf
