#pragma once

#include <array>
#include <deque>
#include <list>
#include <memory>

#include "host/link/channel.hpp"
#include "service/batch_times.hpp"
#include "service/flow_homes.hpp"
#include "service/overload_guard.hpp"

namespace margay::nf {

/// How a worker's host compares with the service's quickest.
enum class Pace : std::uint8_t {
  kQuick,
  kLagging,   ///< The others go first.
  kSetAside,  ///< It gets only probes.
  kSpare,     ///< The same, but the others cannot keep up. It gets a batch when it is idle and they are full.
};

/// A group's record of one worker. It exists whether or not the worker's host is up.
struct Worker {
  /// Batches held.
  [[nodiscard]] unsigned load() const { return rings == nullptr ? 0 : rings->load(); }

  std::uint32_t index = 0;     ///< Its place on its host's link.
  Channel* channel = nullptr;  ///< Null while the host is down, as is `rings`.
  RingPair* rings = nullptr;
  bool open = false;       ///< Its host is up and not draining.
  bool suspended = false;  ///< It let a request time out, or its link has failed.
  bool full = false;       ///< It can take nothing until it finishes a batch.
  bool paused = false;     ///< It begins no request. If it is open, requests wait for it all the same.
  bool has_calls = false;  ///< Calls that it began before its pause may be back from their peers.
  bool given_up = false;   ///< It is paused for good, since its service has had a fault.
  unsigned set_aside = 0;  ///< Finished batches that wait for the slices of the oldest one's reply.
  unsigned allowance = OverloadGuard::kNoLimit;

  RequestList waiting;    ///< Its own queue, under `dispatch: flow`.
  RequestList inherited;  ///< From a lost worker, on its way into `waiting`.

  std::list<Worker*>* rank = nullptr;
  std::list<Worker*>::iterator place_in_rank;

  std::shared_ptr<const std::string> description;  ///< Of its service, while it is open.

  struct Tick {
    enum class State : std::uint8_t { kNone, kDue, kAtWorker, kAsking, kOrphaned };

    State state = State::kNone;
    ring::Ticket ticket;
    Time began_at;
    std::uint64_t number = 0;
  };
  Tick tick;
  std::uint32_t ordinal = 0;  ///< Among its service's workers in the group.
  std::uint32_t share = 0;    ///< Its host's entry in its service's `hosts`.
  bool retired = false;
  Pace pace = Pace::kQuick;
  bool probes = false;    ///< It gets the next request, alone, so that its host is measured anew.
  Time finished_at;       ///< Of its last batch.
  BatchTimes times;       ///< Kept only while its service has requests with deadlines.
  unsigned may_drop = 0;  ///< Before their deadlines, for its next batch.
  std::uint64_t requests = 0;
  Duration serving{};
  unsigned asking = 0;  ///< Its calls that wait for a peer.
};

/// Chooses which of a service's workers gets a flow, and which gets the next batch.
class WorkerSelector {
 public:
  explicit WorkerSelector(config::Dispatch dispatch) : by_flow_{dispatch == config::Dispatch::kFlow} {
    constexpr std::size_t kFlowsRemembered = 65536;
    if (by_flow_) homes_ = FlowHomes{kFlowsRemembered};
  }

  Worker& add();
  /// Keeps a closed worker, which has no host any more, for the next `add`.
  void retire(Worker& worker) {
    worker.retired = true;
    retired_.push_back(&worker);
  }
  [[nodiscard]] std::deque<Worker>& all() { return workers_; }
  [[nodiscard]] unsigned open_count() const { return open_count_; }
  /// Whether each worker has a queue of its own.
  [[nodiscard]] bool by_flow() const { return by_flow_; }

  /// The most that any worker so far may answer to such a body.
  [[nodiscard]] std::uint32_t reply_room(std::uint32_t body_bytes) const {
    return roomiest_.room_for(body_bytes);
  }

  /// As the first host that is up has it. Empty while none is.
  [[nodiscard]] std::string_view description() const;

  /// Some worker must be open.
  Worker& for_flow(std::uint64_t flow);
  /// Of those that have requests to take and room for them, the one that holds fewest batches. Or null.
  [[nodiscard]] Worker* least_loaded() const {
    for (std::size_t rank = 0; rank + 1 < ranks_.size(); ++rank) {
      if (!ranks_[rank].empty()) return ranks_[rank].front();
    }
    return nullptr;
  }

  void open(Worker& worker, Channel& channel);
  /// Opens a worker that has no channel yet, so that requests wait for it.
  void expect(Worker& worker);
  /// Sends new requests elsewhere. The worker still gets the queued ones that no other worker can take.
  void close(Worker& worker);
  /// Gives the worker nothing at all until it has caught up, or is detached.
  void suspend(Worker& worker);
  /// Forgets a closed worker's channel.
  void detach(Worker& worker);
  void note_batch_finished(Worker& worker);
  /// Call it when a worker's load, its queue or `full` has changed. It goes behind its equals.
  void update(Worker& worker) { place(worker, false); }
  void update_all();

 private:
  /// A probe comes first, then the idle workers with express slots, and then all by their loads.
  [[nodiscard]] std::list<Worker*>& rank_of(const Worker& able) {
    const unsigned load = able.rings->load();
    if (able.probes || able.pace >= Pace::kSetAside) [[unlikely]] {
      if (able.probes && load == 0) return ranks_.front();
      if (able.pace >= Pace::kSetAside)
        return ranks_[ranks_.size() - (able.pace == Pace::kSpare && load == 0 ? 2 : 1)];
    }
    return ranks_[load == 0 && able.pace == Pace::kQuick && able.rings->layout().access.slot_bytes > 0
                      ? 1
                      : load + 2];
  }
  void place(Worker& worker, bool first) {
    // A draining worker still gets what no other can take.
    const bool wanted = by_flow_ ? !worker.waiting.empty() : worker.open || open_count_ == 0;
    const bool able =
        worker.rings != nullptr && !worker.suspended && !worker.full && (!worker.paused || worker.has_calls);
    std::list<Worker*>& rank = wanted && able ? rank_of(worker) : ranks_.back();
    rank.splice(first ? rank.begin() : rank.end(), *std::exchange(worker.rank, &rank), worker.place_in_rank);
  }

  bool by_flow_;
  unsigned open_count_ = 0;
  ring::Shape roomiest_;
  std::deque<Worker> workers_;
  std::vector<Worker*> retired_;
  /// So that the choice costs the same for any number of workers. The last rank cannot take a batch.
  std::array<std::list<Worker*>, ring::kBatchesPerWorker + 3> ranks_;
  FlowHomes homes_;
};

}  // namespace margay::nf
