#pragma once

#include "edge/stream/call.hpp"
#include "service/admission.hpp"
#include "service/fair_shares.hpp"
#include "service/host_paces.hpp"
#include "service/inquiries.hpp"
#include "service/rate_limiter.hpp"
#include "service/request_table.hpp"
#include "service/sender_census.hpp"
#include "service/worker_selector.hpp"

namespace margay::nf {

/// One service in one group. It queues requests, and moves them in batches from the table of those in flight
/// to the workers that the selector chooses, until each is finished, times out or loses its host.
///
/// The steps that read a message are compiled for the group's edge, and are in service/intake.hpp. Each other
/// group of steps has a source of its own beside it: wide batches, gathering, envelopes, ticks, fairness,
/// deadlines, gauges, and departures, which is for workers that pause or go.
class Service final : public CallTaker {
 public:
  Service(const config::Config& config, std::size_t index, std::uint32_t longest_reply, Ledger& ledger,
          Outbox& outbox);

  [[nodiscard]] WorkerSelector& workers() { return workers_; }
  [[nodiscard]] const config::Service& config() const { return config_; }
  Worker& add_worker(std::uint32_t host);
  /// For a closed worker that has no host any more.
  void retire(Worker& worker);
  void report_workers(std::uint32_t service, std::vector<WorkerReport>& reports, Time now);
  void open(Worker& worker, Channel& channel);
  /// Null lifts the limit.
  void limit_rate(std::shared_ptr<RateLimiter> limiter);
  /// Call it when a reload has changed the config.
  void reread_config();
  /// For a service that is being removed.
  void stop_ticking() { ticking_ = false; }

  // Only for a service with peers or ticks, once it has all its workers.
  void reach_peers(const MakePeer& make, PeerPoller& poller);
  /// Queues the calls whose questions have come back, and stages ticks. Returns how many of both.
  unsigned converse(Time now, bool may_tick);
  void send_questions(Time now) { inquiries_->flush(now); }
  [[nodiscard]] bool awaits_peers() const { return inquiries_->any_open(); }
  /// When `converse` will next have work that no socket tells of.
  [[nodiscard]] Time next_alarm() const;

  /// Takes the arrivals at the front that are for this service, and returns the rest. If any is queued,
  /// `stage` must follow in the same pass.
  template <Edge EdgeType>
  Arrival* admit(EdgeType& edge, Arrival* next, const Arrival* end, Time now);
  // As in CallTaker. `stage` must follow here too.
  [[nodiscard]] bool has_place() const override { return !table_.full(); }
  [[nodiscard]] std::uint32_t reply_room(std::uint32_t body_bytes) const override {
    return workers_.reply_room(body_bytes);
  }
  void take(const Message& message, Receipt receipt, std::uint64_t flow, const IpEndpoint& client,
            Time now) override;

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

  /// What becomes of the idempotent requests that a worker leaves unfinished.
  enum class Rerun : std::uint8_t { kNever, kOnce, kFreely };

  /// Whether a closed worker has yet to finish something.
  [[nodiscard]] bool needs(const Worker& closed) const;
  void set_paused(Worker& worker, bool paused);
  /// Whether a worker has begun something that it has yet to finish, but for batches from before `since`.
  [[nodiscard]] bool is_at_work(const Worker& worker, Time since) const;
  /// Whether it has requests that are running once more, or waiting to.
  [[nodiscard]] bool has_reruns();
  /// Fails what a worker holds, and pauses it for as long as it has its channel. While the link has yet to
  /// gather its bodies, it only pauses it, and must be called again.
  void give_up(Worker& worker);
  /// Takes back what a closed or paused worker holds, and its channel. Call `requeue` once all of its host's
  /// workers are lost.
  void lose(Worker& worker, Rerun rerun);
  /// Closes a paused worker that requests have waited for in vain. `requeue` must follow here too.
  void stop_expecting(Worker& worker);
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

  static std::uint64_t whole_microseconds(Duration time) {
    return static_cast<std::uint64_t>(std::chrono::ceil<std::chrono::microseconds>(time).count());
  }

  void use_envelopes();
  [[nodiscard]] ring::Envelope envelope_of(const CallState& call, Time arrival) const;
  /// As that worker can take it.
  CallState& state_for(std::size_t slot, const Worker& worker);
  bool stage_envelopes(Worker& worker, Time now);
  /// Passes the batch's questions on to the peers, and returns its other requests.
  RequestList without_questions(RequestList batch, const std::byte* replies, Worker& worker, Time now);
  /// False if the kernel had no right to ask that.
  bool pass_on(std::size_t slot, const ring::Asked& asked, unsigned hops, Worker& worker, Time limit,
               Time now);
  void resume(Time now);
  [[nodiscard]] bool has_begun(const Request& request) const {
    return inquiries_ && (*inquiries_)[table_.slot_of(request)].step > 0;
  }

  [[nodiscard]] std::size_t tick_slot_of(const Worker& worker) const {
    return config_.backlog + worker.ordinal;
  }
  unsigned tick(Time now, bool may_begin);
  void begin_tick(Worker& worker, Time now);
  void make_tick_due(Worker& worker);
  bool stage_tick(Worker& worker, Time now);
  void finish_tick(Worker& worker, const std::byte* replies, Time now);
  void lose_tick(Worker& worker);
  void end_tick(Worker& worker, std::optional<Drop> failure);

  void take_back_batches(Worker& worker, Rerun rerun);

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
  void admit_fairly(Arrival& arrival, bool wants_reply, Time now);
  /// Makes a place, by refusing a queued request of a less modest client's. False if there is none.
  bool evict(Modesty for_whom);
  void note_modesty(Request& request, Modesty modesty, Time now);
  void count_clients(Time now);
  void review_fairness(bool queue_stands, Time now);
  void choose_admission();
  template <Edge EdgeType>
  void confirm_queue(EdgeType& edge);
  template <Edge EdgeType>
  bool stage_batch(EdgeType& edge, Worker& worker, Time now);
  /// For several requests, of which the first has a large body.
  template <Edge EdgeType>
  bool stage_large(EdgeType& edge, Worker& worker, unsigned count, Time now);
  /// False if the bodies must be copied.
  bool stage_gathered(Worker& worker, unsigned count, Time now);
  /// `prepare` is given the writer and the body's size before each request is added.
  template <Edge EdgeType>
  bool stage_copies(EdgeType& edge, Worker& worker, unsigned count, Time now, auto prepare);
  /// Queues the arrivals at the front about which nothing is unusual, and returns the first that it leaves.
  template <config::Framing kFraming>
  Arrival* admit_usual(Arrival* next, const Arrival* end, Time now);

  [[nodiscard]] bool likely_staged_in_this_pass() const {
    return queue_.empty() && !admits_one_by_one_ && workers_.open_count() > 0 &&
           table_.ledger().in_flight < judges_from_;
  }
  void enqueue(Request& request, const IpEndpoint& sender);
  RequestList& queue_for(Worker& worker) { return workers_.by_flow() ? worker.waiting : queue_; }
  /// How many requests from the front of its queue the worker should get now. None, with the worker not
  /// `full`, means that the first is due a wide batch.
  unsigned plan_batch(Worker& worker, Time now);
  /// The most that it may get now. Requests that cannot meet their deadlines are dropped on the way.
  unsigned limit_for(Worker& worker, Time now);
  unsigned keep_deadlines(Worker& worker, unsigned most, Time now);
  [[nodiscard]] std::optional<Duration> deadline_of(const Request& request) const;
  void drop_past_deadlines(RequestList& queue, Time now);
  void read_gauges(Duration longest_queued, Time now);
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
  bool admits_one_by_one_;  ///< Each request has its own worker, or its envelope, or its client is looked at.
  bool has_deadlines_ = false;  ///< Some request in flight may have one.
  SenderCensus senders_;
  HostPaces paces_;
  Outbox& outbox_;

  std::shared_ptr<RateLimiter> limiter_;
  std::unique_ptr<FairShares> shares_;  ///< From the first overload on.
  bool counts_clients_ = false;
  bool queue_has_stood_ = false;
  unsigned judges_from_ = config_.backlog;  ///< With so many in flight, each request's client is looked at.
  Time count_until_;
  Time queue_stood_until_;
  Time contested_until_;  ///< There is more than one client.
  Time refusing_since_;
  Time refusing_until_;

  std::unique_ptr<Inquiries> inquiries_;  ///< Once any of its workers has had envelopes.
  std::vector<Request*> resumed_;
  /// What makes a Time one since 1970. It stays as it is, so that a kernel's clock never goes back.
  Duration clock_offset_ =
      std::chrono::system_clock::now().time_since_epoch() - Clock::now().time_since_epoch();
  Time next_tick_;
  std::uint64_t tick_number_ = 0;
  bool ticks_due_ = false;
  bool ticking_ = true;
};

}  // namespace margay::nf
