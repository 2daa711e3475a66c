#pragma once

#include <mutex>

#include "edge/rdma/shared_queues.hpp"
#include "edge/stream/door.hpp"

namespace margay::nf {

/// A client's queue pair, by its queues and its number there.
using QueuePairKey = std::pair<SharedQueues*, std::uint32_t>;

/// What the acceptor's thread and one group tell each other. The lock is held only to move an entry.
struct RdmaMail {
  struct Client {
    SharedQueues* queues;
    ibv_qp* queue_pair;  ///< The acceptor keeps it until the group has released it.
    std::size_t service;
    unsigned credits;  ///< That the client grants.
    Door::Pass pass;
  };
  struct Refusal {
    std::size_t service;
    Closed reason;
  };
  struct News {
    std::vector<Client> clients;
    std::vector<Refusal> refusals;
    std::vector<QueuePairKey> hung_up;
  };

  void tell_group(const auto& write) {
    const std::scoped_lock lock{mutex};
    write(news);
    has_news = true;
  }

  std::mutex mutex;
  News news;
  std::atomic<bool> has_news = false;
  std::vector<QueuePairKey> released;
  std::atomic<bool> draining = false;
};

/// The pieces that the server lets each client have on their way, or unread.
inline constexpr unsigned kServerCredits = 16;

}  // namespace margay::nf
