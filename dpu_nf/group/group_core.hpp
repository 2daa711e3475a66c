#pragma once

#include <algorithm>
#include <atomic>
#include <deque>
#include <mutex>

#include "host/remote_host.hpp"

namespace margay::nf {

/// Frames that one pass may receive, so that a flood cannot keep replies waiting. The bound grows with the
/// services.
inline constexpr unsigned kUsualFramesPerPass = 64;
inline constexpr unsigned kMostFramesPerPass = 256;

/// The most packets that a group holds between passes.
std::size_t total_backlog(const config::Config& config);

/// The part of a group that does not depend on its port's type.
class GroupCore {
 public:
  /// `config` must outlive the group.
  GroupCore(const config::Config& config, const config::Group& group);

  // These may be called from any thread.
  [[nodiscard]] ChannelHandoff& handoff(std::size_t host) { return lanes_[host].handoff(); }
  /// A group starts closed. While it is, frames wait in the port.
  void set_receiving(bool receiving) { receiving_wanted_ = receiving; }
  /// True once the group has stopped receiving and holds no request.
  [[nodiscard]] bool at_rest() const { return at_rest_; }
  /// A balanced copy of the ledger, about a millisecond old.
  [[nodiscard]] Ledger snapshot() const;

  /// The ledger itself, for the group's own thread, or once that has stopped.
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }

 protected:
  /// Once a millisecond: what other threads have asked for, time-outs, and the snapshot.
  void keep_house(Time now) {
    if (now >= next_housekeeping_) do_housekeeping(now);
  }
  /// How many frames a pass takes, if they are waiting. Where many services share them it takes more, or each
  /// batch would be too small to repay its cost.
  [[nodiscard]] std::size_t frames_per_pass() const {
    return std::clamp<std::size_t>(8 * with_queues_.size(), kUsualFramesPerPass, kMostFramesPerPass);
  }
  void admit(std::span<const Datagram> datagrams, Time now);
  unsigned stage_batches(Time now);
  unsigned exchange_with_hosts(Time now);
  /// Recounts as dropped the outbox's replies after the first `sent`, and empties it.
  void settle_outbox(std::size_t sent);

  Ledger ledger_;
  Outbox outbox_;
  bool receiving_ = false;

 private:
  void do_housekeeping(Time now);

  std::deque<Dispatcher> dispatchers_;
  std::vector<Dispatcher*> by_udp_port_;
  std::vector<Dispatcher*> with_queues_;
  std::vector<RemoteHost> lanes_;
  Time next_housekeeping_;

  std::atomic<bool> receiving_wanted_ = false;
  std::atomic<bool> at_rest_ = true;
  mutable std::mutex snapshot_mutex_;
  Ledger snapshot_;
};

}  // namespace margay::nf
