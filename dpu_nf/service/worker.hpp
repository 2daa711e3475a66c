#pragma once

#include <array>
#include <list>

#include "host/link/channel.hpp"
#include "service/overload_guard.hpp"
#include "service/request.hpp"

namespace margay::nf {

class Dispatcher;

/// A group's record of one worker. It exists whether or not the worker's host is up.
struct Worker {
  struct Batch {
    RequestList requests;  ///< Those that have not timed out.
    Time posted_at;
    unsigned size = 0;
    unsigned in_line = 0;  ///< What the worker held once this was posted, in requests.
  };

  /// The batch of that age, the oldest being 0.
  Batch& batch(unsigned age) { return batches[(oldest + age) % batches.size()]; }

  Batch& push_batch(RequestList requests, unsigned size, Time now) {
    held += size;
    return batch(load++) = {requests, now, size, held};
  }

  void pop_batch() {
    held -= batch(0).size;
    ++oldest;
    full = false;
    if (--load == 0) suspended = false;
  }

  Dispatcher* dispatcher = nullptr;
  std::uint32_t index = 0;     ///< Its place on its host's link.
  Channel* channel = nullptr;  ///< Null while the host is down.
  bool open = false;           ///< Its host is up and not draining.
  bool suspended = false;      ///< It let a request time out, or its link has failed.
  bool full = false;           ///< It can take nothing until it finishes a batch.

  unsigned oldest = 0;
  unsigned load = 0;  ///< Batches held.
  unsigned held = 0;  ///< Requests in them.
  unsigned allowance = OverloadGuard::kNoLimit;
  std::array<Batch, ring::kBatchesPerWorker> batches;

  RequestList waiting;    ///< Its own queue, under `dispatch: flow`.
  RequestList inherited;  ///< From a lost worker, on its way into `waiting`.

  std::list<Worker*>* rank = nullptr;
  std::list<Worker*>::iterator place_in_rank;
};

}  // namespace margay::nf
