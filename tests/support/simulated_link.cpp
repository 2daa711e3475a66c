#include "support/simulated_link.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace margay::testing {

SimulatedLink::SimulatedLink(std::span<std::byte> region, const ring::LinkLayout& layout, Options options,
                             std::mt19937& random)
    : region_{region},
      published_at_{layout.published_at},
      done_at_{layout.done_at},
      options_{options},
      random_{random},
      mirror_(region.size()),
      landing_(std::size_t{nf::kMaxLooks} * ring::kMaxSlotBytes),
      done_(layout.workers.size()) {}

SimulatedLink::WorkRequest& SimulatedLink::add(Verb verb, std::vector<Piece> whole) {
  WorkRequest& request = queue_.emplace_back(WorkRequest{verb, std::move(whole), {}, false, false, {}});
  cut(request);
  return request;
}

void SimulatedLink::cut(WorkRequest& request) {
  request.left.clear();
  for (const Piece whole : request.whole) {
    for (std::size_t at = 0; at < whole.bytes;) {
      const std::size_t bytes = 1 + below(whole.bytes - at);
      request.left.push_back({whole.to + at, whole.from + at, bytes});
      at += bytes;
    }
  }
  std::shuffle(request.left.begin(), request.left.end(), random_);
}

void SimulatedLink::add_writes(const nf::Chain& chain) {
  auto next = chain.pieces.begin();
  for (const nf::Extent write : chain.writes) {
    if (write.pieces > options_.most_pieces) throw std::logic_error{"a write has too many pieces"};
    std::vector<Piece> whole;
    std::byte* to = &region_[write.offset];
    if (write.pieces == 0) whole.push_back({to, &mirror_[write.offset], write.bytes});
    for (; whole.size() < write.pieces; to += next++->size())
      whole.push_back({to, next->data(), next->size()});
    pieces_gathered_ += write.pieces;
    add(Verb::kWriteBatch, std::move(whole));
  }
}

void SimulatedLink::post(const nf::Chain& chain, std::span<const ring::Counter> published) {
  constexpr std::size_t kCounter = sizeof(ring::Counter);
  add_writes(chain);
  if (chain.flush) add(Verb::kRead, {{&flushed_, region_.data(), 1}});
  if (chain.publish.count > 0) {
    const auto values = published.subspan(chain.publish.first, chain.publish.count);
    std::vector<ring::Counter> copy{values.begin(), values.end()};
    const Piece whole{&region_[published_at_ + chain.publish.first * kCounter],
                      reinterpret_cast<const std::byte*>(copy.data()), values.size_bytes()};
    add(Verb::kWriteCounters, {whole}).copied = std::move(copy);
  }
  for (const nf::Extent batch : chain.reads)
    add(Verb::kRead, {{&mirror_[batch.offset], &region_[batch.offset], batch.bytes}});
  for (const nf::Look& look : chain.looks)
    add(Verb::kRead, {{look.to, &region_[look.slot.offset], look.slot.bytes}});
  looks_ += chain.looks.size();
  if (chain.poll.count > 0) {
    add(Verb::kRead, {{reinterpret_cast<std::byte*>(&done_[chain.poll.first]),
                       &region_[done_at_ + chain.poll.first * kCounter], chain.poll.count * kCounter}});
  }
  queue_.back().signalled = true;

  const auto chains = unpolled_chains_ + std::ranges::count_if(queue_, &WorkRequest::signalled);
  if (queue_.size() + unpolled_work_requests_ > options_.send_queue_depth || chains > nf::kMaxChains) {
    throw std::logic_error{"the send queue was overrun"};
  }
}

void SimulatedLink::step() {
  if (broken_ || queue_.empty()) return;
  if (below(8) == 0) land_delayed(std::min<std::size_t>(delayed_.size(), 1));
  if (below(3) == 0) complete_oldest_chain();

  // The first unfinished WRITE may run, and so may any READ before it.
  std::vector<WorkRequest*> runnable;
  for (WorkRequest& request : queue_) {
    const bool read = request.verb == Verb::kRead;
    if (read && request.left.empty() && below(64) == 0 && !std::exchange(request.resent, true)) cut(request);
    if (request.left.empty()) continue;
    runnable.push_back(&request);
    if (!read) break;
  }
  if (!runnable.empty()) advance(*runnable[below(runnable.size())]);
}

void SimulatedLink::advance(WorkRequest& request) {
  const Piece piece = request.left.back();
  request.left.pop_back();
  if (request.verb == Verb::kRead) land_delayed(delayed_.size());
  if (request.verb == Verb::kWriteBatch && !options_.orders_writes) {
    delayed_.push_back({piece.to, {piece.from, piece.from + piece.bytes}});
  } else {
    std::memcpy(piece.to, piece.from, piece.bytes);
  }
}

void SimulatedLink::land_delayed(std::size_t count) {
  for (; count > 0; --count, delayed_.pop_front())
    std::ranges::copy(delayed_.front().bytes, delayed_.front().to);
}

void SimulatedLink::complete_oldest_chain() {
  const auto end = std::ranges::find_if(queue_, &WorkRequest::signalled) + 1;
  if (!std::all_of(queue_.begin(), end, [](const WorkRequest& request) { return request.left.empty(); }))
    return;
  unpolled_work_requests_ += static_cast<std::size_t>(end - queue_.begin());
  ++unpolled_chains_;
  queue_.erase(queue_.begin(), end);
}

nf::Link::Progress SimulatedLink::poll() {
  unpolled_work_requests_ = 0;
  return {std::exchange(unpolled_chains_, 0), broken_ ? "the simulated link broke" : nullptr};
}

}  // namespace margay::testing
