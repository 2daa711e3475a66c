#pragma once

#include "service/service.hpp"

/// A message's way from its edge into a ring. Requests that are staged in the pass that receives them are
/// read only once, since the edge confirms each as it is copied. All others are confirmed before that pass
/// ends.
namespace margay::nf {

template <config::Framing kFraming>
[[gnu::noinline]] Arrival* Service::admit_usual(Arrival* next, const Arrival* end, Time now) {
  const UsualRequests<kFraming> usual = admission_.usual<kFraming>();
  BatchPrefetcher prefetcher = prefetcher_;
  Request* last = nullptr;
  const Arrival* const first = next;
  // The unused ones are a list already, whose front becomes the queue's end.
  for (Request* request = table_.first_unused(); request != nullptr && usual.include(*next);
       request = request->next) {
    RequestTable::begin(*request, next->message, next->sender.ipv4_flow(), true, now);
    prefetcher.claim_line();
    last = request;
    if (++next == end) break;
  }
  if (last == nullptr) return next;
  const auto count = static_cast<unsigned>(next - first);
  prefetcher_ = prefetcher;
  senders_.note({first, count});
  queue_.append(table_.open_up_to(*last, count));
  queued_ += count;
  unconfirmed_ = true;
  return next;
}

// Where services take turns, this is called for each message, so it is compiled into its caller.
template <Edge EdgeType>
[[gnu::always_inline]] inline Arrival* Service::admit(EdgeType& edge, Arrival* next, const Arrival* end,
                                                      Time now) {
  using enum config::Framing;
  const auto port = next->service_port;
  if (next + 1 != end && next[1].service_port == port && admission_.has_usual() &&
      (unconfirmed_ || likely_staged_in_this_pass())) {
    next = config_.framing == kRaw      ? admit_usual<kRaw>(next, end, now)
           : config_.framing == kMargay ? admit_usual<kMargay>(next, end, now)
                                        : admit_usual<kSockperf>(next, end, now);
  }
  for (; next != end && next->service_port == port; ++next) {
    prefetcher_.claim_line();
    senders_.note(next->sender.address);
    Verdict verdict = admission_.judge(*next);  // Not const, or GCC keeps it in memory.
    if (verdict.refused) [[unlikely]] {
      turn_away(edge, next->message, verdict.wants_reply, verdict.reason);
    } else if (!table_.full() && !verdict.has_deadline && (unconfirmed_ || likely_staged_in_this_pass()))
        [[likely]] {
      queue_.push_back(table_.open(*next, verdict.wants_reply, now));
      ++queued_;
      unconfirmed_ = true;
    } else {
      admit_slowly(edge, *next, verdict.wants_reply, now);
    }
  }
  return next;
}

template <Edge EdgeType>
[[gnu::noinline]] void Service::turn_away(EdgeType& edge, Message& message, bool wants_reply, Drop reason) {
  if (!edge.confirm(message, edge_counters_)) return;
  if (!wants_reply || !is_for_description(message, reason)) {
    table_.refuse(message, wants_reply, reason);
  } else if (outbox_.reply_room(edge) == 0) {
    table_.refuse(message, true, Drop::kBusy);
  } else {
    table_.describe(message, workers_.description());
  }
}

template <Edge EdgeType>
[[gnu::noinline]] void Service::admit_slowly(EdgeType& edge, Arrival& arrival, bool wants_reply, Time now) {
  if (!edge.confirm(arrival.message, edge_counters_)) return;
  // A damaged message must not make a sound one `busy`.
  if (table_.full() && unconfirmed_) confirm_queue(edge);
  admit_fairly(arrival, wants_reply, now);
}

template <Edge EdgeType>
void Service::confirm_queue(EdgeType& edge) {
  unconfirmed_ = false;
  for (RequestList left = std::exchange(queue_, {}); !left.empty();) {
    if (Request& request = left.pop_front(); edge.confirm(request.message, edge_counters_)) {
      queue_.push_back(request);
    } else {
      table_.forget(request);
      --queued_;
    }
  }
}

template <Edge EdgeType>
unsigned Service::stage(EdgeType& edge, Time now) {
  unsigned batches = 0;
  while (queued_ > 0) {
    if (!wide_.one.empty()) [[unlikely]] {
      if (stage_slice(now)) ++batches;
      break;
    }
    Worker* worker = workers_.least_loaded();
    if (worker == nullptr) break;
    if (stage_batch(edge, *worker, now)) ++batches;
    workers_.update(*worker);
    aim_prefetcher(*worker);
  }
  if (unconfirmed_) confirm_queue(edge);
  return batches;
}

template <Edge EdgeType>
[[gnu::noinline]] bool Service::stage_batch(EdgeType& edge, Worker& worker, Time now) {
  if (worker.rings->layout().shape.envelope_bytes > 0) [[unlikely]]
    return stage_envelopes(worker, now);
  const unsigned count = plan_batch(worker, now);
  if (count == 0) [[unlikely]] {
    if (worker.full || queue_for(worker).empty()) return false;
    if (unconfirmed_) {
      confirm_queue(edge);
    } else {
      begin_wide(worker);
    }
    return false;
  }

  if (queue_for(worker).front()->message.size >= config_.header_bytes + ring::kWorthAligning && count > 1 &&
      (worker.channel->gathers() || worker.rings->layout().access.across_bus)) {
    return stage_large(edge, worker, count, now);
  }
  return stage_copies(edge, worker, count, now, [](ring::BatchWriter&, std::uint32_t) {});
}

template <Edge EdgeType>
[[gnu::noinline]] bool Service::stage_large(EdgeType& edge, Worker& worker, unsigned count, Time now) {
  if (stage_gathered(worker, count, now)) return true;
  ring::Padding spare;
  if (worker.rings->layout().access.across_bus) {
    ring::BatchBudget budget = worker.rings->budget(count);
    for (const Request* request = queue_for(worker).front(); budget.count() < count; request = request->next)
      budget.take(request->message.size - config_.header_bytes);
    spare = budget.spare();
  }
  return stage_copies(
      edge, worker, count, now,
      [&spare, replies = worker.rings->next_replies()](ring::BatchWriter& writer, std::uint32_t bytes) {
        writer.align_next(bytes, replies, spare);
      });
}

template <Edge EdgeType>
[[gnu::always_inline]] inline bool Service::stage_copies(EdgeType& edge, Worker& worker, unsigned count,
                                                         Time now, auto prepare) {
  Request* const first = queue_for(worker).front();
  const std::uint32_t header_bytes = config_.header_bytes;
  ring::BatchWriter writer = worker.rings->writer(count);
  const auto write_bodies = [&](auto& copy) __attribute__((always_inline))->Request* {
    for (Request* request = first;;) {
      // Most services get bodies of one size, so what follows from the size is worked out once for a run of
      // them.
      const std::uint32_t size = request->message.size;
      do {
        prepare(writer, size - header_bytes);
        std::byte* place = writer.add(size - header_bytes, request->flow, request->ticket);
        const Message& message = request->message;
        if (!EdgeType::copy_body({message.handle, message.data, size, message.unconfirmed}, header_bytes,
                                 place, copy)) [[unlikely]]
          return nullptr;
        if (writer.count() == count) return request;
        request = request->next;
      } while (request->message.size == size);
    }
  };
  Request* last = worker.channel->with_copy_for(
      *worker.rings, std::size_t{count} * (first->message.size - header_bytes), write_bodies);
  if (last == nullptr) [[unlikely]] {
    confirm_queue(edge);  // Nothing was committed, so the next batch is written over this one.
    return false;
  }
  note_staged(worker.channel->commit(worker.index, writer, queue_for(worker).take_up_to(*last), now));
  return true;
}

}  // namespace margay::nf
