#pragma once

#include <array>
#include <deque>
#include <list>

#include "group/front_desk.hpp"
#include "link/channel.hpp"

namespace margay::nf {

class Dispatcher;

/// A group's record of one worker. It exists whether or not the worker's host is up.
struct Worker {
  Dispatcher* dispatcher = nullptr;
  std::uint32_t index = 0;     ///< Its place on its host's link.
  Channel* channel = nullptr;  ///< Null while the host is down.
  bool open = false;           ///< Its host is up and not draining.
  bool overdue = false;        ///< It let a request time out, and gets no more until it has caught up.

  std::array<RequestList, ring::kBatchesPerWorker> batches;
  std::array<Time, ring::kBatchesPerWorker> posted_at;
  unsigned oldest = 0;
  unsigned load = 0;    ///< Batches held.
  RequestList waiting;  ///< Its own queue, under `dispatch: flow`.

  std::list<Worker*>* rank = nullptr;
  std::list<Worker*>::iterator place_in_rank;

  RequestList& batch(unsigned age) { return batches[(oldest + age) % batches.size()]; }
};

/// The workers' side of one service in one group: it queues requests, hands them out in batches, and
/// follows each batch until it is collected, times out or loses its host.
class Dispatcher {
 public:
  Dispatcher(const config::Network& network, const config::Service& service, ServiceLedger& ledger,
             ServiceLoad& load, Outbox& outbox)
      : service_{service}, load_{load}, desk_{network, service, ledger, outbox} {}

  Worker& add_worker(std::uint32_t index_on_link);

  void admit(const Datagram& datagram, Time now);
  /// Stages what is queued, without waiting for a batch to fill. Returns the batches staged.
  unsigned stage(Time now);
  /// Ends the requests of the worker's oldest batch.
  void finish_batch(Worker& worker, const std::byte* replies, Time now);
  void expire(Time now);

  void open(Worker& worker, Channel& channel);
  /// Sends new requests elsewhere. The worker still gets the queued ones that no other worker can take.
  void close(Worker& worker);
  [[nodiscard]] bool needs(const Worker& closed) const;
  /// Gives up what a closed worker holds. Call `requeue` once all of its host's workers are lost.
  void lose(Worker& worker, bool may_retry);
  /// Finds a place for the requests that lost workers left, or fails them.
  void requeue();

 private:
  void enqueue(Request& request);
  Worker& worker_for(std::uint64_t flow);
  Worker* least_loaded();
  bool stage_batch(Worker& worker, RequestList& queue, Time now);
  void finish(Request& request, ring::Result result, const std::byte* replies);
  unsigned expire(RequestList& list, Time now);
  void rerank_all();
  void rerank(Worker& worker, bool first);

  const config::Service& service_;
  ServiceLoad& load_;
  FrontDesk desk_;
  RequestList queue_;
  unsigned queued_ = 0;  ///< In `queue_` and in the workers' own queues.
  std::deque<Worker> workers_;
  unsigned open_workers_ = 0;
  /// Workers by load, so that the choice costs the same for any number. The last rank cannot take a batch.
  std::array<std::list<Worker*>, ring::kBatchesPerWorker + 1> ranks_;
};

}  // namespace margay::nf
