#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <vector>

#include "base/clock.hpp"
#include "base/ip.hpp"
#include "metrics/histogram.hpp"
#include "metrics/whereabouts.hpp"

namespace margay::nf {

/// Why a request got no good reply. Up to kKernelError these are framing::Status, less one.
enum class Drop : std::uint8_t {
  kBadRequest,
  kTooLarge,
  kBusy,
  kNoHost,
  kHostLost,
  kTimedOut,
  kKernelError,
  kNotARequest,
  kNotAllowed,
  kReplyTooLong,
  kTxFull,
  kReassemblyFull,
  kClientGone,
  kRateLimited,
  kDeadlinePassed,
  kCount,
};

/// Why a connection over TCP or RDMA ended, or was refused.
enum class Closed : std::uint8_t {
  kByClient,
  kBroken,
  kBadFraming,
  kRequestFailed,
  kIdleTimeout,
  kMessageTimeout,
  kStalled,
  kMaxConnections,
  kNoResources,
  kNotAllowed,
  kDrained,
  kCount,
};

/// What a frame was, if not a whole datagram for a service.
enum class Frame : std::uint8_t {
  kArp,
  kPing,
  kMalformed,
  kBadChecksum,
  kFragment,
  kTruncated,
  kNotForUs,
  kNoService,
  kNeighbour,
  kGroupQuery,
  kTooBig,
  kNoNextHop,
  kCount
};

/// How a question to a peer ended.
enum class Heard : std::uint8_t {
  kFound,
  kMissing,
  kDown,
  kTimedOut,
  kRefused,
  kTooLong,
  kNonsense,
  kBadQuestion,
  kCount,
};

/// A counter for each value of an enumeration.
template <class Key>
struct Tally {
  static constexpr auto kSize = static_cast<std::size_t>(Key::kCount);

  std::uint64_t& operator[](Key key) { return counts[static_cast<std::size_t>(key)]; }
  std::uint64_t operator[](Key key) const { return counts[static_cast<std::size_t>(key)]; }
  [[nodiscard]] std::uint64_t sum() const { return std::reduce(counts.begin(), counts.end()); }
  void add(const Tally& other) {
    for (std::size_t i = 0; i < kSize; ++i) counts[i] += other.counts[i];
  }

  std::array<std::uint64_t, kSize> counts{};
};

/// requests = replies + one_way + dropped + in_flight, between any two passes of a group's loop.
struct ServiceLedger {
  void add(const ServiceLedger& other) {
    requests += other.requests;
    replies += other.replies;
    one_way += other.one_way;
    in_flight += other.in_flight;
    dropped.add(other.dropped);
  }

  std::uint64_t requests = 0;
  std::uint64_t replies = 0;
  std::uint64_t one_way = 0;
  std::uint64_t in_flight = 0;
  Tally<Drop> dropped;
};

/// begun = open + closed.
struct ConnectionLedger {
  void add(const ConnectionLedger& other) {
    begun += other.begun;
    open += other.open;
    closed.add(other.closed);
    backlog_bytes += other.backlog_bytes;
  }

  std::uint64_t begun = 0;
  std::uint64_t open = 0;
  Tally<Closed> closed;
  std::uint64_t backlog_bytes = 0;
};

/// One service's dealings with one peer. The questions that were not heard of are open.
struct PeerLedger {
  /// `cause` is static text, and `code` an errno value or zero.
  void note_trouble(const char* cause, int code = 0) {
    up = false;
    trouble = cause;
    error = code;
  }
  void add(const PeerLedger& other) {
    questions += other.questions;
    heard.add(other.heard);
    connections += other.connections;
    if (up && !other.up) note_trouble(other.trouble, other.error);
  }

  std::uint64_t questions = 0;
  Tally<Heard> heard{};
  std::uint64_t connections = 0;
  bool up = false;
  const char* trouble = nullptr;  ///< The latest.
  int error = 0;
};

/// Where a service's requests wait, and for how long.
struct ServiceLoad {
  void add(const ServiceLoad& other) {
    queued += other.queued;
    workers_up += other.workers_up;
    workers_busy += other.workers_busy;
    batch_requests.add(other.batch_requests);
    queued_us.add(other.queued_us);
    at_host_us.add(other.at_host_us);
    connections.add(other.connections);
    ticks.add(other.ticks);
    for (std::size_t i = 0; i < std::min(peers.size(), other.peers.size()); ++i) peers[i].add(other.peers[i]);
    if (peers.empty()) peers = other.peers;
    express += other.express;
    gathered += other.gathered;
    merge(hosts, other.hosts);
    senders.add(other.senders);
    stalled |= other.stalled;
    for (std::size_t i = 0; i < last_drops.size(); ++i) last_drops[i].add(other.last_drops[i]);
  }

  std::uint64_t queued = 0;        ///< Requests that wait for a worker.
  std::uint64_t workers_up = 0;    ///< Workers that take new requests.
  std::uint64_t workers_busy = 0;  ///< Workers that hold a batch.
  Histogram batch_requests;        ///< One value a batch.
  Histogram queued_us;             ///< One value a request, from its arrival until it is posted.
  Histogram at_host_us;            ///< One value a request, from then until its reply has been read.
  ConnectionLedger connections;
  ServiceLedger ticks;            ///< One that is skipped is dropped as `busy`.
  std::vector<PeerLedger> peers;  ///< As in the config. Empty in a group with no worker of the service.
  std::uint64_t express = 0;      ///< Requests that went by a worker's slots.
  std::uint64_t gathered = 0;     ///< Requests whose bodies the link took from their frames.
  std::vector<HostLoad> hosts;
  HeavySenders senders;
  bool stalled = false;  ///< Every worker holds a batch, and none has finished one for a whole `timeout`.
  std::array<Witness, Tally<Drop>::kSize> last_drops{};
};

struct Ledger {
  explicit Ledger(std::size_t service_count) : services(service_count), loads(service_count) {}

  void add(const Ledger& other) {
    for (std::size_t i = 0; i < services.size(); ++i) {
      services[i].add(other.services[i]);
      loads[i].add(other.loads[i]);
    }
    frames.add(other.frames);
    retired_requests += other.retired_requests;
    work_requests += other.work_requests;
    doorbells += other.doorbells;
    busy += other.busy;
    running += other.running;
    last_stray.add(other.last_stray);
  }

  std::vector<ServiceLedger> services;
  std::vector<ServiceLoad> loads;  ///< By service.
  Tally<Frame> frames;
  std::uint64_t retired_requests = 0;  ///< Those of the services that reloads have removed.
  std::uint64_t work_requests = 0;
  std::uint64_t doorbells = 0;
  Duration busy{};           ///< The part of `running` that went to passes which found work.
  Duration running{};        ///< How long the loop has run.
  Duration longest_pause{};  ///< The longest that a pass has lately taken, but for its nap.
  Witness last_stray;        ///< A datagram for no service.
};

}  // namespace margay::nf
