#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "ring/layout.hpp"

/// What a DPU and a host say once each has proved the key.
///
/// A peer ignores the fields, types and features that it does not know. So a field that is added to a message
/// must be a std::optional, which an older peer leaves empty, and behaviour that both sides must agree on
/// must be a feature.
namespace margay::control {

/// The DPU names its features in the ask, and the host names in the grant those of them that it has too. Only
/// these are used.
using Features = std::set<std::string, std::less<>>;

/// The DPU waits for its grant for as long as the host sends heartbeats.
inline constexpr std::string_view kSlowGrant = "slow_grant";

/// The DPU writes wide batches, so a worker's bodies and rooms may be of up to 16 MiB.
inline constexpr std::string_view kWideBatches = "wide_batches";

/// The DPU gives a request a room of several bytes for each of its own, where the worker's shape says so.
inline constexpr std::string_view kScaledRooms = "scaled_rooms";

/// The DPU writes an envelope round each request of a worker whose shape says so. It asks peers, and ticks.
inline constexpr std::string_view kEnvelopes = "envelopes";

/// The host tells by how much its kernels' counters have grown.
inline constexpr std::string_view kCounters = "counters";

/// The DPU keeps its requests while the host replaces its workers, and takes a grant that lacks some. It is
/// also the message by which a host asks for that: let the workers finish, and then connect anew.
inline constexpr std::string_view kPause = "pause";

/// The DPU sends a lone small request through a worker's express slots, where its layout has them.
inline constexpr std::string_view kExpress = "express";

/// The features of this version.
inline Features own_features() {
  return {std::string{kSlowGrant}, std::string{kWideBatches}, std::string{kScaledRooms},
          std::string{kEnvelopes}, std::string{kCounters},    std::string{kPause},
          std::string{kExpress}};
}

inline Features common_features(Features theirs, const Features& ours) {
  std::erase_if(theirs, [&](const std::string& name) { return !ours.contains(name); });
  return theirs;
}

struct Want {
  bool operator==(const Want&) const = default;

  std::string service;
  std::uint32_t count = 0;
  std::uint32_t max_body = 0;
  bool by_flow = false;
  std::optional<bool> ticks{};
  std::vector<std::string> peers{};  ///< In the order that numbers them.
};

/// DPU: the workers that each of its groups wants. The grant lists them in the same order.
struct Ask {
  bool operator==(const Ask&) const = default;

  std::vector<std::vector<Want>> links;
  std::int64_t lost_after_ms = 0;
  /// The longest that it waits for a request to these workers, and so for a host's drain.
  std::optional<std::int64_t> timeout_ms{};
  Features features{};
};

/// How a verbs link reaches the region.
struct VerbsAccess {
  std::uint16_t port = 0;   ///< Of the rdma_cm listener that serves this connection alone.
  std::uint64_t token = 0;  ///< Ties a queue pair to this connection.
  std::uint64_t address = 0;
  std::uint32_t rkey = 0;
  std::uint32_t max_reads = 0;              ///< That the host's device answers at once on a queue pair.
  std::optional<std::uint32_t> path_mtu{};  ///< The most that the host's port carries, in bytes.
};

/// The private data of an rdma_cm connection request.
struct VerbsPass {
  std::uint64_t token;
  std::uint64_t link;
};

/// What the DPU answers to a client that asks for a service's description.
struct Described {
  bool operator==(const Described&) const = default;

  std::string service;
  std::string json;
  std::optional<bool> has_state{};  ///< Its workers have memory of their own, which a new connection clears.
};

/// Host: one of a kernel's counters has grown so much since it was last told, or since the grant.
struct Count {
  std::string service;
  std::string name;
  std::string help;
  std::uint64_t growth = 0;
};

inline constexpr std::size_t kMaxCounters = 64;  ///< Of one service.
inline constexpr std::size_t kMaxCounterHelp = 200;

/// Whether Prometheus takes it as part of a metric's name.
inline bool is_counter_name(std::string_view name) {
  return !name.empty() && name.size() <= 63 &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

/// Why a service got fewer workers than the DPU wants.
struct Shortfall {
  bool operator==(const Shortfall&) const = default;

  std::string service;
  std::string reason;
  std::optional<std::int64_t> held_off_ms{};  ///< The whole delay, if it is held off for its faults.
};

/// For each link of an ask, how many workers each of its wants gets.
using LentCounts = std::vector<std::vector<std::uint32_t>>;

/// Host: its reloads so far.
struct Reloads {
  bool operator==(const Reloads&) const = default;

  std::uint64_t run = 0;  ///< Chosen at random as the host starts.
  std::uint64_t ok = 0;
  std::uint64_t failed = 0;
};

/// Host, with the feature `pause`: some workers will finish nothing more.
struct ServiceFault {
  std::vector<std::string> failed{};     ///< Services whose requests must not run again.
  std::vector<std::string> suspected{};  ///< Those that were running, when it is not known which did it.
  bool ended = false;                    ///< All other workers have gone too, so connect anew.
};

/// Host: the workers are lent. Over shm, the region's memfd follows.
struct Grant {
  ring::Layout layout;
  VerbsAccess verbs;
  std::int64_t lost_after_ms = 0;
  Features features{};
  std::vector<Described> descriptions{};
  // With the feature `pause`. A link that gets no worker is left out of the layout.
  std::optional<LentCounts> lent{};  ///< None if it is all that was asked for.
  std::optional<std::vector<Shortfall>> shortfalls{};
  std::optional<Reloads> reloads{};
};

/// The part of an ask that is lent.
inline Ask narrowed(Ask ask, const std::optional<LentCounts>& lent) {
  if (!lent) return ask;
  for (std::size_t link = 0; link < ask.links.size(); ++link) {
    for (std::size_t i = 0; i < ask.links[link].size(); ++i) ask.links[link][i].count = (*lent)[link][i];
    std::erase_if(ask.links[link], [](const Want& want) { return want.count == 0; });
  }
  std::erase(ask.links, std::vector<Want>{});
  return ask;
}

/// Either side: it is still there.
inline constexpr std::string_view kHeartbeat = "heartbeat";
/// Host: send no more requests.
inline constexpr std::string_view kDraining = "draining";
/// DPU: no request waits for this host any more, and the connection ends.
inline constexpr std::string_view kDrained = "drained";
/// Host: a kernel faulted, so its requests must not run elsewhere.
inline constexpr std::string_view kKernelFault = "kernel_fault";
/// Host: the same as `pause`, and the DPU will get other workers.
inline constexpr std::string_view kReplaced = "replaced";
inline constexpr std::string_view kServiceFault = "service_fault";
inline constexpr std::string_view kReloads = "reloads";

}  // namespace margay::control
