#include "host/link/channel.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace margay::nf {
namespace {

constexpr unsigned kWordBits = 64;

std::size_t most_batches(const ring::LinkLayout& layout) {
  return layout.workers.size() * ring::kBatchesPerWorker;
}

}  // namespace

Channel::Channel(std::unique_ptr<Link> link, const ring::LinkLayout& layout, const Options& options)
    : link_{std::move(link)},
      image_{link_->image()},
      in_place_{link_->in_place()},
      most_pieces_{link_->most_pieces()},
      options_{options},
      torn_(layout.workers.size()),
      published_(layout.workers.size(), ring::Counter::of(options.first_count)),
      busy_((layout.workers.size() + kWordBits - 1) / kWordBits),
      to_write_{most_batches(layout) + kSlicesWritten + (gathers() ? kMostPiecesQueued : 0)},
      pieces_{gathers() ? kMostPiecesQueued : 0},
      borrowing_{most_batches(layout)},
      flushing_{most_batches(layout)},
      to_read_{most_batches(layout) + 1},
      reading_{most_batches(layout)},
      chain_writes_(most_batches(layout) + kSlicesWritten + (gathers() ? kMostPiecesQueued : 0)),
      chain_reads_(most_batches(layout) + 1),
      express_{layout, *link_, options.lost_after},
      send_queue_room_{link_->send_queue_depth()} {
  if (gathers()) chain_pieces_.reserve(kMostPiecesQueued);
  for (const ring::WorkerLayout& worker : layout.workers)
    rings_.emplace_back(worker, image_, options.first_count);
}

std::span<const std::byte> Channel::replies_to_fetch() const {
  if (to_write_.size() >= to_read_.size()) return {};
  const Extent replies = to_read_[to_write_.size()].extent;
  return std::span{image_ + replies.offset, replies.bytes}.subspan(
      std::min(replies.bytes, ReplyBatch::kFetchedAtOnce));
}

BatchPrefetcher Channel::prefetcher_for(std::uint32_t worker) const {
  const RingPair& rings = rings_[worker];
  const auto& [shape, requests, replies, access] = rings.layout();
  // Under load the next batch is like the last one.
  const std::uint32_t last = rings.latest().request_bytes;
  const std::uint32_t cached = streams(rings, last) ? ring::request_table_bytes(shape.max_batch) : last;
  return BatchPrefetcher{{rings.next_batch(), std::min({cached, requests.batch_cap, kPrefetchBytes})}};
}

bool Channel::send_express(std::uint32_t worker, std::uint32_t reply_bytes) {
  RingPair& rings = rings_[worker];
  const Batch& batch = rings.latest();
  if (rings.load() > 1 || std::max(batch.request_bytes, reply_bytes) > rings.layout().access.slot_bytes / 2)
    return false;
  rings.divert(express_.reply_of(worker));
  to_write_.push({kUnannounced, express_.send(worker, {rings.next_batch(), batch.request_bytes}, reply_bytes,
                                              batch.staged_at)});
  return true;
}

const Batch& Channel::commit_gathered(std::uint32_t worker, const ring::BatchWriter& writer,
                                      RequestList requests, std::span<const Piece> bodies, Time now) {
  RingPair& rings = rings_[worker];
  const Piece table{rings.next_batch(), ring::request_table_bytes(static_cast<std::uint32_t>(bodies.size()))};
  Extent part{rings.next_batch_at()};
  const auto add = [&](Piece piece) {
    if (part.pieces == most_pieces_)
      to_write_.push({kUnannounced, std::exchange(part, {part.offset + part.bytes})});
    pieces_.push(piece);
    part.bytes += static_cast<std::uint32_t>(piece.size());
    ++part.pieces;
  };
  add(table);
  for (const Piece body : bodies) add(body);
  to_write_.push({worker, part});
  rings.push(writer, requests, now);
  Batch& batch = rings.batch(rings.load() - 1);
  batch.borrowed = true;
  borrowing_.push(&batch);
  return batch;
}

Batch& Channel::commit_read_whole(std::uint32_t worker, const ring::BatchWriter& writer, RequestList requests,
                                  Time now) {
  commit(worker, writer, requests, now);
  Batch& batch = rings_[worker].batch(rings_[worker].load() - 1);
  batch.wants_replies = true;
  batch.reply_bytes = writer.reply_bytes();
  return batch;
}

void Channel::write_slice(Extent slice) {
  if (in_place_ || slice.bytes == 0) return;
  ++slices_writing_;
  to_write_.push({kSlice, slice});
}

const Batch& Channel::commit_wide(std::uint32_t worker, RequestList one, std::uint32_t body_bytes, Time now) {
  RingPair& rings = rings_[worker];
  const Batch& batch = rings.push_wide(one, body_bytes, now);
  to_write_.push({worker, {rings.layout().requests.offset + batch.request_at, ring::kWideBodyAt}});
  return batch;
}

void Channel::read_slice(Extent slice) {
  if (in_place_) return;
  slice_reading_ = true;
  to_read_.push({kSlice, slice});
}

unsigned Channel::post(Time now) {
  if (failure_ != nullptr || posted_.size() == kMaxChains || send_queue_room_ < kMinSendQueue) return 0;

  // Beside the flush, publish and poll, writes and reads share the room so that neither starves.
  std::size_t room = send_queue_room_ - 3;
  Chain chain;
  PostedChain posted;
  if (express_.awaits_replies()) {
    chain.looks = express_.take_looks(room / 2, posted_.empty() && to_write_.empty(), now);
    room -= posted.looks = static_cast<unsigned>(chain.looks.size());
  }
  const std::size_t writes = std::min(to_write_.size(), room - std::min(to_read_.size(), room / 2));
  chain.writes = take_writes(writes, posted);
  chain.pieces = chain_pieces_;
  chain.flush = posted.flushed_writes > 0;
  chain.publish = std::exchange(to_publish_, {});
  chain.reads = take_reads(std::min(to_read_.size(), room - writes), posted);
  if (!polling_) chain.poll = busy_range();

  const unsigned work_requests = chain.work_requests();
  if (work_requests == 0) return 0;
  polling_ |= chain.poll.count > 0;
  send_queue_room_ -= work_requests;
  posted.posted_at = now;
  posted.work_requests = work_requests;
  posted.poll = chain.poll;
  posted_.push(posted);
  link_->post(chain, published_);
  return work_requests;
}

std::span<const Extent> Channel::take_writes(std::size_t count, PostedChain& posted) {
  chain_pieces_.clear();
  for (Extent& extent : std::span{chain_writes_}.first(count)) {
    const Transfer write = to_write_.pop();
    extent = write.extent;
    if (extent.pieces > 0) {
      for (unsigned i = 0; i < extent.pieces; ++i) chain_pieces_.push_back(pieces_.pop());
      if (write.worker != kUnannounced) ++posted.gathered_batches;
    }
    if (write.worker == kUnannounced) continue;
    if (write.worker == kSlice) [[unlikely]] {
      ++posted.slices_written;
    } else if (options_.flush) {
      ++posted.flushed_writes;
      flushing_.push(write.worker);
    } else {
      publish(write.worker);  // A queue pair keeps WRITEs in order, so the same chain can announce it.
    }
  }
  return std::span{chain_writes_}.first(count);
}

std::span<const Extent> Channel::take_reads(std::size_t count, PostedChain& posted) {
  for (Extent& extent : std::span{chain_reads_}.first(count)) {
    const Transfer read = to_read_.pop();
    extent = read.extent;
    if (read.worker == kSlice) [[unlikely]] {
      posted.slice_read = true;
    } else {
      ++posted.reads;
      reading_.push(read.worker);
    }
  }
  return std::span{chain_reads_}.first(count);
}

void Channel::publish(std::uint32_t worker) {
  published_[worker] = ring::Counter::of(published_[worker].count() + 1);
  busy_[worker / kWordBits] |= std::uint64_t{1} << (worker % kWordBits);
  const std::uint32_t first = to_publish_.count == 0 ? worker : std::min(to_publish_.first, worker);
  const std::uint32_t end = std::max(to_publish_.first + to_publish_.count, worker + 1);
  to_publish_ = {first, end - first};
}

WorkerRange Channel::busy_range() const {
  WorkerRange range;
  for (std::uint32_t word = 0; word < busy_.size(); ++word) {
    if (busy_[word] == 0) continue;
    const std::uint32_t base = word * kWordBits;
    if (range.count == 0) range.first = base + static_cast<std::uint32_t>(std::countr_zero(busy_[word]));
    range.count = base + kWordBits - static_cast<std::uint32_t>(std::countl_zero(busy_[word])) - range.first;
  }
  return range;
}

bool Channel::poll(Time now) {
  if (failure_ != nullptr || posted_.empty()) return false;
  const Link::Progress progress = link_->poll();
  for (unsigned i = 0; i < progress.chains; ++i) complete(posted_.pop(), now);
  if (progress.failure != nullptr) fail(progress.failure);
  if (!posted_.empty() && now - posted_.front().posted_at > options_.lost_after) {
    fail("the RDMA path has been silent for `lost_after`");
  }
  return !to_read_.empty() || to_publish_.count > 0;
}

void Channel::complete(const PostedChain& chain, Time now) {
  send_queue_room_ += chain.work_requests;
  for (unsigned i = 0; i < chain.flushed_writes; ++i) publish(flushing_.pop());
  for (unsigned i = 0; i < chain.gathered_batches; ++i) borrowing_.pop()->borrowed = false;
  read_back_ += chain.reads;
  if (chain.looks > 0) take_in_looks(chain.looks, now);
  slices_writing_ -= chain.slices_written;
  if (chain.slice_read) slice_reading_ = false;
  if (chain.poll.count > 0) {
    polling_ = false;
    take_in_done(chain.poll, now);
  }
}

void Channel::take_in_looks(unsigned looks, Time now) {
  for (; looks > 0; --looks) {
    if (const std::optional<std::uint32_t> worker = express_.take_in(now)) {
      rings_[*worker].mark_done();
      take_up(*worker, 1);
    }
  }
  if (express_.damaged()) fail("a worker's reply slot stays damaged");
}

void Channel::take_in_done(WorkerRange range, Time now) {
  const std::span<const ring::Counter> counters = link_->done();
  for (std::uint32_t index = range.first; index < range.first + range.count; ++index) {
    RingPair& rings = rings_[index];
    const ring::Counter done = counters[index];
    if (!done.whole()) [[unlikely]] {
      note_torn(torn_[index], done, now);
      continue;
    }
    if (done.count() == rings.done() || rings.awaits_slot()) continue;
    torn_[index].word.reset();
    const std::uint32_t published = published_[index].count();
    if (done.count() - rings.done() > published - rings.done()) {
      fail("a worker claims a batch that it was not given");
      return;
    }
    while (rings.done() != done.count()) {
      const Batch& batch = rings.mark_done();
      to_read_.push({index, {rings.layout().replies.offset + batch.reply_at, batch.reply_bytes}});
      // Over shm the replies are there already, and are collected in the next pass.
      if (in_place_) ReplyBatch{rings.replies_of(batch)}.prefetch_start(batch.reply_bytes);
    }
    if (rings.done() == published) busy_[index / kWordBits] &= ~(std::uint64_t{1} << (index % kWordBits));
  }
}

/// A tear mends by the next read. A word that stays wrong would hold the worker's batches for ever.
void Channel::note_torn(TornCounter& torn, ring::Counter done, Time now) {
  if (std::exchange(torn.word, done.word) != done.word) torn.since = now;
  if (now - torn.since > options_.lost_after) fail("a worker's counter stays damaged");
}

void Channel::begin_proof() {
  for (std::uint32_t worker = 0; worker < rings_.size(); ++worker, ++probes_out_) {
    commit(worker, rings_[worker].writer(0), {}, {});
  }
}

bool Channel::advance_proof(Time now) {
  post(now);
  poll(now);
  for (; const std::optional<std::uint32_t> worker = next_finished(); --probes_out_) {
    const std::byte* probe = rings_[*worker].replies_of(collect());
    const ring::BatchHeader sent{0, ring::request_table_bytes(0), ring::reply_table_bytes(0),
                                 options_.first_count + 1};
    if (std::memcmp(probe, &sent, sizeof sent) != 0) fail("a worker's probe came back damaged");
  }
  return probes_out_ == 0 && failure_ == nullptr;
}

}  // namespace margay::nf
