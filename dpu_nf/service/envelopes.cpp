// A service's steps for workers whose requests have envelopes, and so may ask peers.

#include "service/service.hpp"

namespace margay::nf {

void Service::use_envelopes() {
  if (inquiries_) return;
  inquiries_ = std::make_unique<Inquiries>(config_, config_.backlog + workers_.all().size(), load_.peers);
  resumed_.reserve(config_.backlog);
  choose_admission();
}

void Service::reach_peers(const MakePeer& make, PeerPoller& poller) {
  use_envelopes();
  load_.peers.resize(config_.peers.size());
  inquiries_->reach_peers(make, poller);
}

ring::Envelope Service::envelope_of(const CallState& call, Time arrival) const {
  ring::Envelope envelope{};
  std::memcpy(envelope.address, call.sender.address.bytes().data(), sizeof envelope.address);
  envelope.arrival_ns =
      static_cast<std::uint64_t>((arrival.time_since_epoch() + clock_offset_) / Duration{1});
  envelope.port = call.sender.port;
  envelope.step = call.step;
  envelope.answer = static_cast<std::uint8_t>(call.status) & 3U;
  envelope.peer = call.peer & 15U;
  return envelope;
}

CallState& Service::state_for(std::size_t slot, const Worker& worker) {
  CallState& call = (*inquiries_)[slot];
  // Another host's kernel may have asked for it.
  if (call.answer.size() > worker.rings->layout().shape.most_answer_bytes()) {
    call.answer.clear();
    call.status = ring::Answer::kFailed;
  }
  return call;
}

bool Service::stage_envelopes(Worker& worker, Time now) {
  RequestList& queue = queue_for(worker);
  if (guard_.up()) shed(queue, now);
  // A paused worker takes only the calls that have begun, so that one version of the kernel ends them.
  const auto is_due = [&](const Request* request) {
    return request != nullptr && (!worker.paused || has_begun(*request));
  };
  if (!is_due(queue.front())) {
    worker.has_calls = false;
    return false;
  }
  const RingPair& rings = *worker.rings;
  ring::BatchBudget budget = rings.budget(limit_for(worker, now));
  if (queue.empty()) return false;
  Request* last = nullptr;
  for (Request* request = queue.front(); is_due(request); last = std::exchange(request, request->next)) {
    const CallState& call = state_for(table_.slot_of(*request), worker);
    if (!budget.take(request->message.size - config_.header_bytes, ring::envelope_bytes(call.answer.size())))
      break;
  }
  worker.full = last == nullptr;
  if (worker.full) return false;

  const RequestList batch = queue.take_up_to(*last);
  ring::BatchWriter writer = rings.writer(budget.count());
  for (Request* request = batch.front(); request != nullptr; request = request->next) {
    const CallState& call = (*inquiries_)[table_.slot_of(*request)];
    ring::Envelope envelope = envelope_of(call, request->arrival);
    envelope.one_way = !request->wants_reply;
    writer.add(envelope, request->message.bytes().subspan(config_.header_bytes), call.answer, request->flow,
               request->ticket);
    if (call.step == 0) load_.queued_us.observe(whole_microseconds(now - request->arrival));
  }
  worker.channel->commit_read_whole(worker.index, writer, batch, now);
  queued_ -= budget.count();
  load_.batch_requests.observe(budget.count());
  return true;
}

bool Service::pass_on(std::size_t slot, const ring::Asked& asked, unsigned hops, Worker& worker, Time limit,
                      Time now) {
  if (!inquiries_->ask(slot, asked, hops + 1, limit, now)) return false;
  (*inquiries_)[slot].asked_by = &worker;
  ++worker.asking;
  return true;
}

RequestList Service::without_questions(RequestList batch, const std::byte* replies, Worker& worker,
                                       Time now) {
  RequestList rest;
  while (!batch.empty()) {
    Request& request = batch.pop_front();
    const ring::Result result = ring::read_result(replies, request.ticket);
    const std::optional<ring::Asked> asked =
        result.is_question() ? ring::read_question(replies, request.ticket, result) : std::nullopt;
    const bool has_hops = config_.framing == config::Framing::kMargay;
    if (!asked) {
      rest.push_back(request);
    } else if (!pass_on(table_.slot_of(request), *asked,
                        has_hops ? framing::native::hops_of(request.message.bytes()) : 0, worker,
                        request.arrival + config_.timeout, now)) {
      table_.drop(request, Drop::kKernelError);
    }
  }
  return rest;
}

unsigned Service::converse(Time now, bool may_tick) {
  std::vector<std::uint32_t>& returned = inquiries_->returned(now);
  const auto work = static_cast<unsigned>(returned.size());
  for (const std::uint32_t slot : returned) {
    Worker& asker = *(*inquiries_)[slot].asked_by;
    --asker.asking;
    if (slot < config_.backlog) {
      resumed_.push_back(&table_.in_slot(slot));
    } else {
      make_tick_due(asker);
    }
  }
  returned.clear();
  if (!resumed_.empty()) resume(now);
  return work + (config_.tick ? tick(now, may_tick) : 0);
}

/// They go back in the order of their arrival, and so before most of what waits.
void Service::resume(Time now) {
  std::ranges::sort(resumed_, {}, &Request::arrival);
  RequestList for_any;
  for (Request* request : resumed_) {
    Worker& asker = *(*inquiries_)[table_.slot_of(*request)].asked_by;
    const bool can_go_on = asker.channel != nullptr && !asker.given_up;
    if (can_go_on && asker.paused && !std::exchange(asker.has_calls, true)) workers_.update(asker);
    if (request->arrival < now - config_.timeout) {
      table_.drop(*request, Drop::kTimedOut);
    } else if (!can_go_on && workers_.open_count() == 0) {
      table_.drop(*request, Drop::kHostLost);
    } else {
      ++queued_;
      if (!workers_.by_flow()) {
        for_any.push_back(*request);
      } else {
        (can_go_on ? asker : workers_.for_flow(request->flow)).inherited.push_back(*request);
      }
    }
  }
  resumed_.clear();
  queue_.merge(for_any);
  if (!workers_.by_flow()) return;
  for (Worker& worker : workers_.all()) {
    if (worker.inherited.empty()) continue;
    worker.waiting.merge(std::exchange(worker.inherited, {}));
    workers_.update(worker);
  }
}

Time Service::next_alarm() const {
  return std::min(inquiries_->next_deadline(), config_.tick ? next_tick_ : Time::max());
}

}  // namespace margay::nf
