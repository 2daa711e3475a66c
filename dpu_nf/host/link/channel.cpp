#include "host/link/channel.hpp"

#include <algorithm>
#include <bit>
#include <utility>

namespace margay::nf {
namespace {

constexpr unsigned kWordBits = 64;

static_assert(std::has_single_bit(ring::kBatchesPerWorker), "a count that wraps picks a batch's slot");

/// The contiguous bytes at `next` that a batch may take, while the batch at `oldest` is still held.
std::uint32_t free_bytes(const ring::Ring& ring, std::uint32_t next, std::uint32_t oldest) {
  return oldest >= next ? std::min(oldest - next, ring.batch_cap) : ring.batch_cap;
}

/// How much of a reply batch is fetched in one go. A core drops the prefetches that it has no room for.
constexpr std::uint32_t kFetchedAtOnce = 1024;

void prefetch_start(const std::byte* batch, std::uint32_t bytes) {
  for (std::uint32_t at = 0; at < std::min(bytes, kFetchedAtOnce); at += ring::kLineBytes) {
    __builtin_prefetch(batch + at);
  }
}

std::size_t most_batches(const ring::LinkLayout& layout) {
  return layout.workers.size() * ring::kBatchesPerWorker;
}

}  // namespace

Channel::Channel(std::unique_ptr<Link> link, const ring::LinkLayout& layout, const Options& options)
    : link_{std::move(link)},
      image_{link_->image()},
      in_place_{link_->in_place()},
      options_{options},
      published_(layout.workers.size(), ring::Counter::of(options.first_count)),
      busy_((layout.workers.size() + kWordBits - 1) / kWordBits),
      to_write_{most_batches(layout)},
      flushing_{most_batches(layout)},
      to_read_{most_batches(layout)},
      reading_{most_batches(layout)},
      chain_writes_(most_batches(layout)),
      chain_reads_(most_batches(layout)),
      send_queue_room_{link_->send_queue_depth()} {
  const std::uint32_t first = options.first_count;
  for (const ring::WorkerLayout& worker : layout.workers) {
    workers_.push_back({.layout = worker, .staged = first, .done = first, .collected = first});
  }
}

ring::BatchBudget Channel::budget(std::uint32_t worker_index, std::uint32_t most) const {
  const Worker& worker = workers_[worker_index];
  const auto& [full_shape, requests, replies] = worker.layout;
  ring::Shape shape = full_shape;
  shape.max_batch = most;
  if (worker.staged == worker.collected) return {shape, requests.batch_cap, replies.batch_cap};
  const Batch& oldest = worker.batches[worker.collected % ring::kBatchesPerWorker];
  return {shape, free_bytes(requests, worker.next_request_at, oldest.request_at),
          free_bytes(replies, worker.next_reply_at, oldest.reply_at)};
}

std::span<const std::byte> Channel::replies_to_fetch() const {
  if (to_write_.size() >= to_read_.size()) return {};
  const Extent replies = to_read_[to_write_.size()].extent;
  return std::span{image_ + replies.offset, replies.bytes}.subspan(std::min(replies.bytes, kFetchedAtOnce));
}

void Channel::commit(std::uint32_t worker_index, ring::BatchWriter writer, std::uint32_t wanted_reply_bytes) {
  Worker& worker = workers_[worker_index];
  const auto& [shape, requests, replies] = worker.layout;
  const ring::BatchHeader header = writer.finish(worker.staged + 1);
  const Batch& batch =
      worker.batch(worker.staged++) = {worker.next_request_at, header.request_bytes, worker.next_reply_at,
                                       std::max(ring::reply_table_bytes(header.count), wanted_reply_bytes)};
  worker.next_request_at = requests.after(batch.request_at, header.request_bytes);
  worker.next_reply_at = replies.after(batch.reply_at, header.reply_bytes);
  to_write_.push({worker_index, {requests.offset + batch.request_at, batch.request_bytes}});
}

std::span<const std::byte> Channel::next_batch_start(std::uint32_t worker_index) const {
  const Worker& worker = workers_[worker_index];
  const auto& [shape, requests, replies] = worker.layout;
  // Under load the next batch is like the last one.
  const std::uint32_t last = worker.batches[(worker.staged - 1) % ring::kBatchesPerWorker].request_bytes;
  const std::uint32_t cached = streams(last) ? ring::request_table_bytes(shape.max_batch) : last;
  return {image_ + requests.offset + worker.next_request_at,
          std::min({cached, requests.batch_cap, ring::kPrefetchBytes})};
}

unsigned Channel::post(Time now) {
  if (failure_ != nullptr || posted_.size() == kMaxChains || send_queue_room_ < kMinSendQueue) return 0;

  // Beside the flush, publish and poll, writes and reads share the room so that neither starves.
  const std::size_t room = send_queue_room_ - 3;
  const std::size_t writes = std::min(to_write_.size(), room - std::min(to_read_.size(), room / 2));
  Chain chain;
  chain.writes = take_writes(writes);
  chain.flush = options_.flush && writes > 0;
  chain.publish = std::exchange(to_publish_, {});
  chain.reads = take_reads(std::min(to_read_.size(), room - writes));
  if (!polling_) chain.poll = busy_range();

  const unsigned work_requests = chain.work_requests();
  if (work_requests == 0) return 0;
  polling_ |= chain.poll.count > 0;
  send_queue_room_ -= work_requests;
  posted_.push({now, work_requests, chain.flush ? static_cast<unsigned>(writes) : 0,
                static_cast<unsigned>(chain.reads.size()), chain.poll});
  link_->post(chain, published_);
  return work_requests;
}

std::span<const Extent> Channel::take_writes(std::size_t count) {
  for (Extent& extent : std::span{chain_writes_}.first(count)) {
    const Transfer write = to_write_.pop();
    extent = write.extent;
    if (options_.flush) {
      flushing_.push(write.worker);
    } else {
      publish(write.worker);  // A queue pair keeps WRITEs in order, so the same chain can announce it.
    }
  }
  return std::span{chain_writes_}.first(count);
}

std::span<const Extent> Channel::take_reads(std::size_t count) {
  for (Extent& extent : std::span{chain_reads_}.first(count)) {
    const Transfer read = to_read_.pop();
    extent = read.extent;
    reading_.push(read.worker);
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
  read_back_ += chain.reads;
  if (chain.poll.count > 0) {
    polling_ = false;
    take_in_done(chain.poll, now);
  }
}

void Channel::take_in_done(WorkerRange range, Time now) {
  const std::span<const ring::Counter> counters = link_->done();
  for (std::uint32_t index = range.first; index < range.first + range.count; ++index) {
    Worker& worker = workers_[index];
    const ring::Counter done = counters[index];
    if (!done.whole()) [[unlikely]] {
      note_torn(worker, done, now);
      continue;
    }
    if (done.count() == worker.done) continue;
    worker.torn_word.reset();
    const std::uint32_t published = published_[index].count();
    if (done.count() - worker.done > published - worker.done) {
      fail("a worker claims a batch that it was not given");
      return;
    }
    for (; worker.done != done.count(); ++worker.done) {
      const Batch& batch = worker.batch(worker.done);
      to_read_.push({index, {worker.layout.replies.offset + batch.reply_at, batch.reply_bytes}});
      // Over shm the replies are there already, and are collected in the next pass.
      if (in_place_)
        prefetch_start(image_ + worker.layout.replies.offset + batch.reply_at, batch.reply_bytes);
    }
    if (worker.done == published) busy_[index / kWordBits] &= ~(std::uint64_t{1} << (index % kWordBits));
  }
}

/// A tear mends by the next read. A word that stays wrong would hold the worker's batches for ever.
void Channel::note_torn(Worker& worker, ring::Counter done, Time now) {
  if (std::exchange(worker.torn_word, done.word) != done.word) worker.torn_since = now;
  if (now - worker.torn_since > options_.lost_after) fail("a worker's counter stays damaged");
}

std::optional<Channel::Finished> Channel::collect() {
  if (read_back_ == 0) return std::nullopt;
  --read_back_;
  const std::uint32_t index = reading_.pop();
  Worker& worker = workers_[index];
  return Finished{index, image_ + worker.layout.replies.offset + worker.batch(worker.collected++).reply_at};
}

void Channel::begin_proof() {
  for (std::uint32_t worker = 0; worker < workers_.size(); ++worker, ++probes_out_) {
    commit(worker, stage(worker, 0), 0);
  }
}

bool Channel::advance_proof(Time now) {
  post(now);
  poll(now);
  for (; const std::optional<Finished> probe = collect(); --probes_out_) {
    const ring::BatchHeader sent{0, ring::request_table_bytes(0), ring::reply_table_bytes(0),
                                 options_.first_count + 1};
    if (std::memcmp(probe->replies, &sent, sizeof sent) != 0) fail("a worker's probe came back damaged");
  }
  return probes_out_ == 0 && failure_ == nullptr;
}

}  // namespace margay::nf
