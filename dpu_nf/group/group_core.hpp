#pragma once

#include <algorithm>
#include <atomic>
#include <mutex>

#include "group/conversations.hpp"
#include "group/halt.hpp"
#include "group/remote_host.hpp"
#include "group/streams.hpp"

namespace margay::nf {

/// Packets that one pass may receive, so that a flood cannot keep replies waiting. The bound grows with the
/// services.
inline constexpr unsigned kUsualPacketsPerPass = 64;
/// How long an idle group may leave the control thread's orders unread.
inline constexpr Duration kLongestSleep = std::chrono::milliseconds{10};
inline constexpr Duration kNapInAChange = std::chrono::microseconds{250};

/// The part of a group that does not depend on its edge's type.
class GroupCore {
 public:
  /// `config` must outlive the group. `longest_reply` is the edge's.
  GroupCore(const config::Config& config, const config::Group& group, std::uint32_t longest_reply,
            const MakePeer& make);

  /// Makes it serve clients over TCP and RDMA, for those of its services that have such a port. Call it
  /// before it runs, and when it has gained services.
  void take_connections(const config::Config& config, const config::Group& group, Listeners& listeners);
  /// Of one of those services, for an edge of the caller's own.
  [[nodiscard]] Connections& connections_of(std::size_t service) { return streams_->connections_of(service); }
  /// What a sleep of its edge should watch as well. Either may be -1.
  [[nodiscard]] std::array<int, 2> other_descriptors() const {
    return {streams_ ? streams_->descriptor() : -1, conversations_ ? conversations_->descriptor() : -1};
  }

  // For a reload, while the lcore is halted. Services and hosts keep their indexes in the config.
  [[nodiscard]] Service& service(std::size_t index) { return *services_[index]; }
  /// The service takes no more requests, and its connections are closed.
  void dismiss(std::size_t service);
  /// Whether a dismissed service has finished.
  [[nodiscard]] static bool is_done(const Ledger& snapshot, std::size_t service);
  /// Follows the config, which has changed in place. `hosts` are those whose workers may have changed, and
  /// they have no channel. `removed` are dismissed services that are done.
  void follow_config(const config::Config& config, const config::Group& group,
                     std::span<const std::size_t> hosts, std::span<const std::size_t> removed);

  // These may be called from any thread.
  [[nodiscard]] Halt& halt() { return halt_; }
  /// When the lcore last showed that it runs.
  [[nodiscard]] Time last_seen() const { return last_seen_; }
  [[nodiscard]] ChannelHandoff& handoff(std::size_t host) { return hosts_[host].handoff(); }
  /// From which a link may gather. Empty unless the edge keeps its messages in a few fixed places.
  [[nodiscard]] PacketMemory packet_memory() const { return packet_memory_; }
  /// A group starts closed. While it is, messages wait in the edge.
  void set_receiving(bool receiving) { receiving_wanted_ = receiving; }
  /// True once the group has stopped receiving and holds no request and no connection.
  [[nodiscard]] bool at_rest() const { return at_rest_; }
  /// A balanced copy of the ledger, about a millisecond old.
  [[nodiscard]] Ledger snapshot() const;

  /// About a tenth of a second old.
  [[nodiscard]] std::vector<WorkerReport> worker_reports() const;
  /// The ledger itself, for the group's own thread, or once that has stopped.
  [[nodiscard]] const Ledger& ledger() const { return ledger_; }

 protected:
  /// Once a millisecond: what other threads have asked for, time-outs, and the snapshot. News of a host does
  /// not wait, so that no batch is staged for one that is known to be gone.
  void keep_house(Time now) {
    bool due = now >= next_housekeeping_;
    for (const RemoteHost& host : hosts_) due |= host.has_news();
    if (due) do_housekeeping(now);
  }
  /// How many packets a pass takes, if they are waiting. Where many services share them it takes more, or
  /// each batch would be too small to repay its cost.
  [[nodiscard]] std::size_t packets_per_pass() const {
    return std::clamp<std::size_t>(8 * with_queues_.size(), kUsualPacketsPerPass, kMostPacketsPerPass);
  }
  [[nodiscard]] bool holds_requests() const {
    return std::ranges::any_of(ledger_.services,
                               [](const ServiceLedger& each) { return each.in_flight > 0; });
  }
  /// Whether a worker or a peer is at work for it.
  [[nodiscard]] bool awaits_work() const {
    const auto ticking = [](const ServiceLoad& each) { return each.ticks.in_flight > 0; };
    return holds_requests() || (conversations_ && std::ranges::any_of(ledger_.loads, ticking));
  }
  /// Cuts a sleep short for the next tick, deadline or order.
  [[nodiscard]] Duration until_alarm(Duration longest) const {
    if (halt_.pending()) return {};
    const Time now = Clock::now();
    if (std::ranges::any_of(hosts_, [&](const RemoteHost& host) { return host.is_changing(now); }))
      longest = std::min(longest, kNapInAChange);
    if (!conversations_) return longest;
    return std::clamp(conversations_->next_alarm(), now, now + longest) - now;
  }

  Ledger ledger_;
  Outbox outbox_;
  std::vector<std::span<std::byte>> packet_memory_;
  std::vector<Service*> by_port_;
  std::vector<Service*> with_queues_;
  std::vector<RemoteHost> hosts_;
  std::unique_ptr<Streams> streams_;
  std::unique_ptr<Conversations> conversations_;
  Duration longest_pause_{};  ///< In this period.
  bool receiving_ = false;
  bool edge_is_backed_up_ = false;  ///< The last pass left a batch uncollected, for want of room to send.

 private:
  void do_housekeeping(Time now);
  void age_pauses(Time now);
  void report_workers(Time now);
  void add_new_services(const config::Config& config);
  void add_new_hosts(const config::Config& config);
  void begin_conversations();
  void list_queues();

  std::uint32_t longest_reply_;
  MakePeer make_peer_;
  std::vector<std::unique_ptr<Service>> services_;  ///< Null where the config has a gap.
  Time next_housekeeping_;
  Time next_pause_period_;
  Time next_worker_reports_;

  Halt halt_;
  std::atomic<Time> last_seen_ = Clock::now();
  std::atomic<bool> receiving_wanted_ = false;
  std::atomic<bool> at_rest_ = true;
  mutable std::mutex snapshot_mutex_;
  Ledger snapshot_;
  std::vector<WorkerReport> worker_reports_;
};

}  // namespace margay::nf
