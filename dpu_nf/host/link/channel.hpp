#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "fixed_queue.hpp"
#include "host/link/body_copy.hpp"
#include "host/link/cache_hints.hpp"
#include "host/link/express.hpp"
#include "host/link/link.hpp"
#include "host/link/ring_pair.hpp"

namespace margay::nf {

/// The most of a wide batch that is copied, written or read at once, and so the most that a small batch waits
/// behind.
inline constexpr std::uint32_t kSliceBytes = 256U << 10U;

/// The DPU's side of the ring protocol, for all the workers behind one link. A batch is staged, written,
/// flushed where that is needed, published, seen done, read back and collected, in that order. A lone small
/// one for an idle worker goes by that worker's express slots instead.
class Channel {
 public:
  struct Options {
    std::uint32_t first_count = ring::kFirstCount;
    bool flush = false;
    Duration lost_after = std::chrono::seconds{1};
  };

  Channel(std::unique_ptr<Link> link, const ring::LinkLayout& layout, const Options& options);

  [[nodiscard]] bool flushes() const { return options_.flush; }
  [[nodiscard]] RingPair& rings(std::uint32_t worker) { return rings_[worker]; }
  [[nodiscard]] BatchPrefetcher prefetcher_for(std::uint32_t worker) const;
  /// Calls `write` with the copy that suits bodies of that many bytes in all, and returns what it does.
  [[nodiscard, gnu::always_inline]] auto with_copy_for(const RingPair& rings, std::size_t bytes,
                                                       auto write) const {
    if (streams(rings, bytes)) {
      StreamingCopy copy{replies_to_fetch()};
      return write(copy);
    }
    CachedCopy copy;
    return write(copy);
  }
  /// Ends a batch that was written into the worker's rings, and queues it for the link.
  [[gnu::always_inline]] const Batch& commit(std::uint32_t worker, const ring::BatchWriter& writer,
                                             RequestList requests, Time now) {
    RingPair& rings = rings_[worker];
    const Batch& batch = rings.push(writer, requests, now);
    if (batch.in_line == 1 && send_express(worker, writer.reply_bytes())) [[unlikely]]
      return batch;
    to_write_.push({worker, {rings.layout().requests.offset + batch.request_at, batch.request_bytes}});
    return batch;
  }

  // The link may be able to gather a batch's bodies from their messages.
  [[nodiscard]] bool gathers() const { return most_pieces_ > 0; }
  [[nodiscard]] bool can_gather(Piece body) const { return link_->can_gather(body); }
  [[nodiscard]] bool has_room_to_gather(unsigned bodies) const {
    return gathers() && pieces_.size() + bodies < kMostPiecesQueued;
  }
  /// As `commit`, for a batch of which only the table is written. Each body includes its padding.
  const Batch& commit_gathered(std::uint32_t worker, const ring::BatchWriter& writer, RequestList requests,
                               std::span<const Piece> bodies, Time now);
  /// Call it before the requests of unfinished batches are ended.
  void stop_gathering() {
    if (!borrowing_.empty()) link_->halt();
  }

  /// The same for requests with envelopes. Even one that wants no reply may ask a peer, so all rooms are
  /// read.
  Batch& commit_read_whole(std::uint32_t worker, const ring::BatchWriter& writer, RequestList requests,
                           Time now);

  // A wide batch's body is written ahead in slices, and the end of its reply is read back in them.
  [[nodiscard]] bool can_write_slice() const { return slices_writing_ < kSlicesWritten; }
  void write_slice(Extent slice);
  const Batch& commit_wide(std::uint32_t worker, RequestList one, std::uint32_t body_bytes, Time now);
  /// True once the last has arrived.
  [[nodiscard]] bool can_read_slice() const { return !slice_reading_; }
  void read_slice(Extent slice);
  /// Passes over the next finished batch, which stays in its rings.
  void set_aside() {
    --read_back_;
    reading_.pop();
  }
  /// Makes so many of a worker's batches that were set aside the next to collect.
  void take_up(std::uint32_t worker, unsigned batches) {
    for (read_back_ += batches; batches > 0; --batches) reading_.push_front(worker);
  }

  /// Posts at most one chain, and returns its work requests.
  unsigned post(Time now);
  /// Takes in the link's completions. True if a batch has come nearer to being collected.
  bool poll(Time now);
  /// The worker whose oldest batch is the next to collect, if one has been read back.
  [[nodiscard]] std::optional<std::uint32_t> next_finished() const {
    return read_back_ > 0 ? std::optional{reading_.front()} : std::nullopt;
  }
  /// Takes that batch out of its rings.
  Batch& collect() {
    --read_back_;
    return rings_[reading_.pop()].pop();
  }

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
  /// One on the wire while the next is copied.
  static constexpr unsigned kSlicesWritten = 2;
  static constexpr std::size_t kMostPiecesQueued = 1024;
  // In place of a Transfer's worker.
  static constexpr std::uint32_t kSlice = ~std::uint32_t{0};
  static constexpr std::uint32_t kUnannounced =
      kSlice - 1;  ///< A slot, or a batch's part that is not its last.

  /// A worker's `done`, while it reads as damaged.
  struct TornCounter {
    std::optional<std::uint64_t> word;
    Time since;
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
    unsigned looks = 0;
    unsigned gathered_batches = 0;
    WorkerRange poll;
    unsigned slices_written = 0;
    bool slice_read = false;
  };

  /// A GPU's read takes no line from this core's cache, and is answered sooner from there than from memory.
  [[nodiscard]] bool streams(const RingPair& rings, std::size_t bytes) const {
    return StreamingCopy::kAvailable && bytes >= StreamingCopy::kLeastBytes && in_place_ &&
           !rings.layout().access.across_bus;
  }
  /// False if the batch that was just staged must go by the rings.
  bool send_express(std::uint32_t worker, std::uint32_t reply_bytes);
  void take_in_looks(unsigned looks, Time now);
  /// Replies that this pass will collect, to fetch while streaming. Each batch that the pass stages gets
  /// others.
  [[nodiscard]] std::span<const std::byte> replies_to_fetch() const;
  std::span<const Extent> take_writes(std::size_t count, PostedChain& posted);
  std::span<const Extent> take_reads(std::size_t count, PostedChain& posted);
  void publish(std::uint32_t worker);
  [[nodiscard]] WorkerRange busy_range() const;
  void complete(const PostedChain& chain, Time now);
  void take_in_done(WorkerRange range, Time now);
  void note_torn(TornCounter& torn, ring::Counter done, Time now);

  std::unique_ptr<Link> link_;
  std::byte* image_;
  bool in_place_;
  unsigned most_pieces_;
  Options options_;
  std::vector<RingPair> rings_;
  std::vector<TornCounter> torn_;
  std::vector<ring::Counter> published_;
  std::vector<std::uint64_t> busy_;  ///< A bit for each worker with a batch published and not seen done.
  WorkerRange to_publish_;

  FixedQueue<Transfer> to_write_;
  FixedQueue<Piece> pieces_;  ///< Of those writes.
  FixedQueue<Batch*> borrowing_;
  FixedQueue<std::uint32_t> flushing_;  ///< A worker for each batch, as in `reading_`.
  FixedQueue<Transfer> to_read_;
  FixedQueue<std::uint32_t> reading_;
  unsigned read_back_ = 0;  ///< How many at the front of `reading_` have arrived.

  FixedQueue<PostedChain> posted_{kMaxChains};
  std::vector<Extent> chain_writes_;
  std::vector<Piece> chain_pieces_;
  std::vector<Extent> chain_reads_;
  Express express_;
  unsigned send_queue_room_;
  std::size_t probes_out_ = 0;
  unsigned slices_writing_ = 0;
  bool slice_reading_ = false;
  bool polling_ = false;
  const char* failure_ = nullptr;
};

}  // namespace margay::nf
