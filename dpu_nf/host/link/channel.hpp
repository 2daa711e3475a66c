#pragma once

#include <array>
#include <memory>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "host/link/fixed_queue.hpp"
#include "host/link/link.hpp"
#include "ring/batch_writer.hpp"

namespace margay::nf {

/// The DPU's side of the ring protocol, for all the workers behind one link. A batch is staged, written,
/// flushed where that is needed, published, seen done, read back and collected, in that order. The channel
/// owns the space of both rings, so a worker never waits for room.
class Channel {
 public:
  struct Options {
    std::uint32_t first_count = ring::kFirstCount;
    bool flush = false;
    Duration lost_after = std::chrono::seconds{1};
  };

  /// A worker's oldest batch, whose replies stay readable until that worker is next staged for.
  struct Finished {
    std::uint32_t worker;
    const std::byte* replies;
  };

  Channel(std::unique_ptr<Link> link, const ring::LinkLayout& layout, const Options& options);

  [[nodiscard]] std::uint32_t max_batch(std::uint32_t worker) const {
    return workers_[worker].layout.shape.max_batch;
  }
  /// What the worker's rings can take now, of `most` requests, which is at most its `max_batch`. It must hold
  /// fewer than ring::kBatchesPerWorker batches.
  [[nodiscard]] ring::BatchBudget budget(std::uint32_t worker, std::uint32_t most) const;
  /// The start of where the worker's next batch will lie, as far as it is worth prefetching.
  [[nodiscard]] std::span<const std::byte> next_batch_start(std::uint32_t worker) const;
  /// Starts a batch that is within the budget; `commit` ends it.
  [[nodiscard]] ring::BatchWriter stage(std::uint32_t worker, std::uint32_t count) const {
    const Worker& its = workers_[worker];
    return {image_ + its.layout.requests.offset + its.next_request_at, count, its.layout.shape};
  }
  /// Whether bodies of that many bytes in all are better written past the cache. Only x86 has such stores.
  [[nodiscard]] bool streams(std::size_t bytes) const {
    return kCanStream && in_place_ && bytes >= kLeastStreamedBytes;
  }
  /// Replies that this pass will collect, to fetch while streaming. Each batch that the pass stages gets
  /// others.
  [[nodiscard]] std::span<const std::byte> replies_to_fetch() const;
  /// Only the first `wanted_reply_bytes` of the reply batch will be read back, and its results always.
  void commit(std::uint32_t worker, ring::BatchWriter writer, std::uint32_t wanted_reply_bytes);

  /// Posts at most one chain, and returns its work requests.
  unsigned post(Time now);
  /// Takes in the link's completions. True if a batch has come nearer to being collected.
  bool poll(Time now);
  std::optional<Finished> collect();

  /// Sends a probe through every worker of a new channel.
  void begin_proof();
  /// One step of that. True once every probe is back intact; a damaged one is a failure.
  bool advance_proof(Time now);

  /// Static text, once the link is dead or the host has broken the protocol.
  [[nodiscard]] const char* failure() const { return failure_; }
  void fail(const char* reason) {
    if (failure_ == nullptr) failure_ = reason;
  }

 private:
  /// Below this, the fence at the end costs more than streaming saves.
  static constexpr std::size_t kLeastStreamedBytes = 16384;
#ifdef __x86_64__
  static constexpr bool kCanStream = true;
#else
  static constexpr bool kCanStream = false;
#endif

  struct Batch {
    std::uint32_t request_at = 0, request_bytes = 0;
    std::uint32_t reply_at = 0, reply_bytes = 0;
  };

  struct Worker {
    ring::WorkerLayout layout;
    std::uint32_t next_request_at = 0;
    std::uint32_t next_reply_at = 0;
    // Counts of batches, which wrap.
    std::uint32_t staged = 0, done = 0, collected = 0;
    std::array<Batch, ring::kBatchesPerWorker> batches{};
    std::optional<std::uint64_t> torn_word{};
    Time torn_since{};

    Batch& batch(std::uint32_t count) { return batches[count % batches.size()]; }
  };

  struct Transfer {
    std::uint32_t worker = 0;
    Extent extent;
  };

  struct PostedChain {
    Time posted_at;
    unsigned work_requests = 0;
    unsigned flushed_writes = 0;
    unsigned reads = 0;
    WorkerRange poll;
  };

  std::span<const Extent> take_writes(std::size_t count);
  std::span<const Extent> take_reads(std::size_t count);
  void publish(std::uint32_t worker);
  [[nodiscard]] WorkerRange busy_range() const;
  void complete(const PostedChain& chain, Time now);
  void take_in_done(WorkerRange range, Time now);
  void note_torn(Worker& worker, ring::Counter done, Time now);

  std::unique_ptr<Link> link_;
  std::byte* image_;
  bool in_place_;
  Options options_;
  std::vector<Worker> workers_;
  std::vector<ring::Counter> published_;
  std::vector<std::uint64_t> busy_;  ///< A bit for each worker with a batch published and not seen done.
  WorkerRange to_publish_;

  FixedQueue<Transfer> to_write_;
  FixedQueue<std::uint32_t> flushing_;  ///< A worker for each batch, as in `reading_`.
  FixedQueue<Transfer> to_read_;
  FixedQueue<std::uint32_t> reading_;
  unsigned read_back_ = 0;  ///< How many at the front of `reading_` have arrived.

  FixedQueue<PostedChain> posted_{kMaxChains};
  std::vector<Extent> chain_writes_;
  std::vector<Extent> chain_reads_;
  unsigned send_queue_room_;
  std::size_t probes_out_ = 0;
  bool polling_ = false;
  const char* failure_ = nullptr;
};

}  // namespace margay::nf
