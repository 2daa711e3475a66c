#pragma once

#include <array>
#include <deque>
#include <list>

#include "service/front_desk.hpp"
#include "service/worker.hpp"

namespace margay::nf {

/// The workers' side of one service in one group: it queues requests, hands them out in batches, and
/// follows each batch until it is collected, times out or loses its host.
class Dispatcher {
 public:
  Dispatcher(const config::Network& network, const config::Service& service, ServiceLedger& ledger,
             ServiceLoad& load, Tally<Frame>& other_frames, Outbox& outbox)
      : service_{service},
        ledger_{ledger},
        load_{load},
        guard_{service.timeout},
        desk_{network, service, ledger, other_frames, outbox} {}

  Worker& add_worker(std::uint32_t index_on_link);

  /// Takes the datagrams at the front that are for this service, and returns the rest. If any is queued,
  /// `stage` must follow in the same pass.
  std::span<const Datagram> admit(std::span<const Datagram> datagrams, Time now);
  [[nodiscard]] bool has_queued() const { return queued_ > 0; }
  /// Stages what is queued, without waiting for a batch to fill. Returns the batches staged.
  unsigned stage(Time now);
  /// Ends the requests of the worker's oldest batch.
  void finish_batch(Worker& worker, const std::byte* replies, Time now);
  /// Times requests out, reviews the overload guard and reads the gauges.
  void keep_house(Time now);

  void open(Worker& worker, Channel& channel);
  /// Sends new requests elsewhere. The worker still gets the queued ones that no other worker can take.
  void close(Worker& worker);
  /// Gives the worker nothing at all until it has caught up, or is lost.
  void suspend(Worker& worker);
  [[nodiscard]] bool needs(const Worker& closed) const;
  /// Gives up what a closed worker holds. Call `requeue` once all of its host's workers are lost.
  void lose(Worker& worker, bool may_retry);
  /// Finds a place for the requests that lost workers left, or fails them.
  void requeue();

 private:
  void vet_queue();
  void enqueue(Request& request);
  Worker& worker_for(std::uint64_t flow);
  Worker* least_loaded();
  [[nodiscard]] bool by_flow() const { return service_.dispatch == config::Dispatch::kFlow; }
  bool stage_batch(Worker& worker, Time now);
  [[nodiscard]] unsigned count_batch(ring::BatchBudget budget, unsigned most, const RequestList& queue) const;
  void shed(RequestList& queue, Time now);
  void note_waits(const RequestList& batch, unsigned size, Time now);
  void finish(Request& request, ring::Result result, const std::byte* replies);
  unsigned expire(RequestList& list, Time now);
  void rerank_all();
  void rerank(Worker& worker, bool first);

  const config::Service& service_;
  const ServiceLedger& ledger_;
  ServiceLoad& load_;
  OverloadGuard guard_;
  FrontDesk desk_;
  RequestList queue_;
  bool vet_later_ = false;                 ///< `queue_` may hold corrupt requests, until this pass's `stage`.
  unsigned queued_ = 0;                    ///< In `queue_` and in the workers' own queues.
  std::span<const std::byte> next_batch_;  ///< A guess that is only prefetched, so it may outlive its link.
  std::deque<Worker> workers_;
  unsigned open_workers_ = 0;
  /// Workers by load, so that the choice costs the same for any number. The last rank cannot take a batch.
  std::array<std::list<Worker*>, ring::kBatchesPerWorker + 1> ranks_;
};

// Where services take turns, this is called for each datagram, so it is compiled into its caller.
[[gnu::always_inline]] inline std::span<const Datagram> Dispatcher::admit(std::span<const Datagram> datagrams,
                                                                          Time now) {
  auto next = datagrams.begin();
  const std::span<const std::byte> ring = next_batch_;
  for (const auto port = service_.udp_port; next != datagrams.end() && next->service_port == port; ++next) {
    // The worker's cache holds these lines. A core drops prefetches that come in a rush, so each request
    // claims one.
    if (const std::size_t at = std::size_t{queued_} * ring::kLineBytes; at < ring.size()) [[likely]]
      __builtin_prefetch(&ring[at], 1);
    // A corrupt request must not make a sound one `busy`.
    if (desk_.full() && vet_later_) [[unlikely]]
      vet_queue();
    Request* request = desk_.admit(*next, now);
    if (request == nullptr) [[unlikely]]
      continue;
    // With no older request before it, it will probably be staged in this pass, and can be vetted then.
    if (vet_later_ || (queue_.empty() && !by_flow() && open_workers_ > 0)) [[likely]] {
      vet_later_ = true;
      ++queued_;
      queue_.push_back(*request);
    } else if (desk_.vet(*request)) {
      enqueue(*request);
    }
  }
  return {next, datagrams.end()};
}

}  // namespace margay::nf
