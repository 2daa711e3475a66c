#pragma once

#include "edge/client_policy.hpp"
#include "edge/dpdk/next_hops.hpp"
#include "edge/edge.hpp"
#include "fixed_queue.hpp"

namespace margay::nf {

/// Keeps requests from their service while its results would be lost for want of a next hop's MAC address.
/// Requests wait, and not results, since those would hold up the replies behind them. Like frames in the
/// port's own queue, they are not yet in the ledger.
class WaitingRoom {
 public:
  /// As long as Linux keeps a datagram for a neighbour that does not answer. A shorter `timeout` of any
  /// service behind the same hop takes its place.
  static constexpr Duration kLongestWait = std::chrono::seconds{3};

  WaitingRoom(const config::Config& config, const NextHops& next_hops);
  WaitingRoom(const WaitingRoom&) = delete;
  WaitingRoom& operator=(const WaitingRoom&) = delete;
  ~WaitingRoom();

  [[nodiscard]] bool empty() const { return waiting_ == 0; }
  /// Takes those that must wait, and moves the others to the front. Returns how many those are. If a hop's
  /// places are full, its oldest request goes on instead.
  unsigned keep_some(std::span<Arrival> arrivals);
  /// Fills `arrivals` with those that need wait no longer, and returns how many.
  unsigned let_go(std::span<Arrival> arrivals, Time now);

 private:
  struct Waiter {
    Arrival arrival;
    Time until;
  };
  static constexpr std::uint16_t kNoHop = 0xFFFF;

  const NextHops& next_hops_;
  ClientPolicy policy_;
  std::vector<std::uint16_t> hop_by_port_;
  std::vector<Duration> longest_wait_;  ///< By hop.
  std::size_t places_per_hop_;
  std::vector<FixedQueue<Waiter>> queues_;  ///< By hop.
  std::size_t waiting_ = 0;
};

}  // namespace margay::nf
