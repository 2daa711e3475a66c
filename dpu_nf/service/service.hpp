#pragma once

#include "edge/stream/call.hpp"
#include "service/admission.hpp"
#include "service/request_table.hpp"
#include "service/worker_selector.hpp"

namespace margay::nf {

/// One service in one group. It queues requests, and moves them in batches from the table of those in flight
/// to the workers that the selector chooses, until each is finished, times out or loses its host.
///
/// The steps that read a message are compiled for the group's edge, and are in service/intake.hpp. Those
/// for wide batches are in service/wide.cpp.
class Service final : public CallTaker {
 public:
  Service(const config::Config& config, std::size_t index, std::uint32_t longest_reply, Ledger& ledger,
          Outbox& outbox);

  [[nodiscard]] WorkerSelector& workers() { return workers_; }

  /// Takes the arrivals at the front that are for this service, and returns the rest. If any is queued,
  /// `stage` must follow in the same pass.
  template <Edge EdgeType>
  std::span<Arrival> admit(EdgeType& edge, std::span<Arrival> arrivals, Time now);
  // As in CallTaker. `stage` must follow here too.
  [[nodiscard]] bool has_place() const override { return !table_.full(); }
  [[nodiscard]] std::uint32_t reply_room(std::uint32_t body_bytes) const override {
    return workers_.reply_room(body_bytes);
  }
  void take(const Message& message, Receipt receipt, std::uint64_t flow, Time now) override;

  [[nodiscard]] bool has_queued() const { return queued_ > 0; }
  /// Stages what is queued, without waiting for a batch to fill. Returns the batches staged.
  template <Edge EdgeType>
  unsigned stage(EdgeType& edge, Time now);
  /// Collects the batch that the worker's channel has finished next, and ends its requests.
  void finish_batch(Worker& worker, Time now);
  /// Takes in what has been read of the wide reply in the worker's oldest batch, and asks for the next slice.
  /// False once there is none.
  bool fetch_slice(Worker& worker) const;
  /// Times requests out, reviews the overload guard and reads the gauges.
  void keep_house(Time now, bool edge_is_backed_up);

  /// Whether a closed worker has yet to finish something.
  [[nodiscard]] bool needs(const Worker& closed) const;
  /// Gives up what a closed worker holds. Call `requeue` once all of its host's workers are lost.
  void lose(Worker& worker, bool may_retry);
  /// Finds a place for the requests that lost workers left, or fails them.
  void requeue();

 private:
  /// A request that is being copied into a wide batch, over several passes. Nothing else is staged meanwhile.
  struct WideCopy {
    RequestList one;
    Worker* worker = nullptr;
    const Block* next = nullptr;  ///< Of a request that came on a connection.
    std::uint32_t copied = 0;
  };

  void begin_wide(Worker& worker);
  /// False if the link has no room for it.
  bool stage_slice(Time now);

  /// Refuses a message that no worker is to see, or answers it with the description.
  template <Edge EdgeType>
  void turn_away(EdgeType& edge, Message& message, bool wants_reply, Drop reason);
  /// Its padding may exceed `max_request`.
  [[nodiscard]] bool is_for_description(const Message& message, Drop reason) const {
    return (reason == Drop::kBadRequest || reason == Drop::kTooLarge) &&
           framing::asks_for_description(config_, message.bytes());
  }
  template <Edge EdgeType>
  void admit_slowly(EdgeType& edge, Arrival& arrival, bool wants_reply, Time now);
  template <Edge EdgeType>
  void confirm_queue(EdgeType& edge);
  template <Edge EdgeType>
  bool stage_batch(EdgeType& edge, Worker& worker, Time now);

  [[nodiscard]] bool likely_staged_in_this_pass() const {
    return queue_.empty() && !workers_.by_flow() && workers_.open_count() > 0;
  }
  void enqueue(Request& request);
  RequestList& queue_for(Worker& worker) { return workers_.by_flow() ? worker.waiting : queue_; }
  /// How many requests from the front of its queue the worker should get now. None, with the worker not
  /// `full`, means that the first is due a wide batch.
  unsigned plan_batch(Worker& worker, Time now);
  /// Drops the requests at the front that are longer than any that the worker's model takes.
  void drop_misfits(RequestList& queue, const Worker& worker);
  void note_staged(const Batch& batch);
  void aim_prefetcher(const Worker& last_chosen);
  void shed(RequestList& queue, Time now);
  unsigned expire(RequestList& list, Time now);

  const config::Service& config_;
  ServiceLoad& load_;
  EdgeCounters& edge_counters_;
  Admission admission_;
  RequestTable table_;
  WorkerSelector workers_;
  OverloadGuard guard_;
  BatchPrefetcher prefetcher_;
  RequestList queue_;
  WideCopy wide_;
  unsigned queued_ = 0;       ///< In `queue_`, in `wide_` and in the workers' own queues.
  bool unconfirmed_ = false;  ///< `queue_` holds what the edge has not confirmed, until this pass's `stage`.
  /// `queued_` says nothing of one worker's queue, or `max_request` nothing of what fits the rings.
  bool plans_one_by_one_;
  Outbox& outbox_;
};

}  // namespace margay::nf
