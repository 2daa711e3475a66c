#include "service/service.hpp"

#include <algorithm>

namespace margay::nf {

Service::Service(const config::Config& config, std::size_t index, std::uint32_t longest_reply, Ledger& ledger,
                 Outbox& outbox)
    : config_{config.services[index]},
      load_{ledger.loads[index]},
      edge_counters_{ledger.frames},
      admission_{config.network, config_},
      table_{config, index, longest_reply, ledger.services[index], outbox},
      workers_{config_.dispatch},
      guard_{config_.timeout},
      plans_one_by_one_{workers_.by_flow() || config_.fitted},
      admits_one_by_one_{workers_.by_flow()},
      outbox_{outbox} {}

void Service::reread_config() {
  admission_.reread_config();
  guard_.set_timeout(config_.timeout);
  load_.workers_up = workers_.open_count();
}

void Service::open(Worker& worker, Channel& channel) {
  if (channel.rings(worker.index).layout().shape.envelope_bytes > 0) use_envelopes();
  paces_.forget(worker.share);
  workers_.open(worker, channel);
}

void Service::enqueue(Request& request, const IpEndpoint& sender) {
  if (inquiries_) inquiries_->begin(table_.slot_of(request), sender);
  if (const std::optional<config::DispatchKey>& key = config_.dispatch_key) {
    const std::size_t at = config_.header_bytes + key->at;
    if (request.message.size < at + key->bytes) return table_.drop(request, Drop::kBadRequest);
    request.flow = flow_of_key(request.message.bytes().subspan(at, key->bytes));
  }
  if (workers_.open_count() == 0) [[unlikely]] {
    table_.drop(request, Drop::kNoHost);
    return;
  }
  ++queued_;
  has_deadlines_ |= admission_.has_deadline(request.message);
  if (workers_.by_flow()) {
    Worker& worker = workers_.for_flow(request.flow);
    worker.waiting.push_back(request);
    if (worker.waiting.front() == &request) workers_.update(worker);
  } else {
    queue_.push_back(request);
  }
}

void Service::take(const Message& message, Receipt receipt, std::uint64_t flow, const IpEndpoint& client,
                   Time now) {
  senders_.note(client.address);
  // A framing reads no further than its header, which lies in the first block.
  if (const Verdict verdict = admission_.judge_streamed(message, receipt); !verdict.refused) {
    if (limiter_ && !limiter_->admits(client.address, now))
      return table_.refuse_streamed(message, verdict.wants_reply, Drop::kRateLimited);
    Request& request = table_.open_streamed(message, flow, verdict.wants_reply, now);
    if (counts_clients_) {
      const FairShares::Standing standing = shares_->of(client);
      note_modesty(request, standing.modesty(), now);
      call_of(message).modest = request.modesty != Modesty::kNone;
      standing.count(true);
    }
    enqueue(request, client);
  } else if (is_for_description(message, verdict.reason)) {
    table_.describe_streamed(message, workers_.description());
  } else {
    table_.refuse_streamed(message, verdict.wants_reply, verdict.reason);
  }
}

unsigned Service::limit_for(Worker& worker, Time now) {
  const RingPair& rings = *worker.rings;
  unsigned most = guard_.batch_limit(rings.layout().shape.max_batch, rings.requests_held(), worker.allowance);
  if (worker.probes || worker.pace == Pace::kSpare) [[unlikely]]
    most = std::min(most, std::exchange(worker.probes, false) ? 1 : worker.allowance);
  return has_deadlines_ && most > 0 ? keep_deadlines(worker, most, now) : most;
}

unsigned Service::plan_batch(Worker& worker, Time now) {
  RequestList& queue = queue_for(worker);
  if (guard_.up()) shed(queue, now);
  if (queue.empty()) return 0;

  const unsigned most = limit_for(worker, now);
  if (queue.empty()) return 0;
  ring::BatchBudget budget = worker.rings->budget(most);
  unsigned count = std::min(most, queued_);
  if (plans_one_by_one_ || !budget.takes_any(count)) {
    if (config_.fitted) [[unlikely]] {
      drop_misfits(queue, worker);
      if (queue.empty()) return 0;
    }
    const Request* request = queue.front();
    while (request != nullptr && budget.take(request->message.size - config_.header_bytes))
      request = request->next;
    count = budget.count();
  }
  worker.full = count == 0 && !budget.takes_wide(queue.front()->message.size - config_.header_bytes);
  return count;
}

void Service::drop_misfits(RequestList& queue, const Worker& worker) {
  const std::uint32_t longest = config_.header_bytes + worker.rings->layout().shape.max_body;
  for (; !queue.empty() && queue.front()->message.size > longest; --queued_)
    table_.drop(queue.pop_front(), Drop::kBadRequest);
}

void Service::note_staged(const Batch& batch) {
  queued_ -= batch.size;
  unsigned left = batch.size;
  load_.batch_requests.observe(left);
  const Time newest = batch.requests.back()->arrival;
  for (const Request* request = batch.requests.front(); request->arrival != newest;
       request = request->next, --left) {
    load_.queued_us.observe(whole_microseconds(batch.staged_at - request->arrival));
  }
  load_.queued_us.observe(whole_microseconds(batch.staged_at - newest), left);
}

void Service::aim_prefetcher(const Worker& last_chosen) {
  const Worker* likeliest = workers_.open_count() > 1 ? workers_.least_loaded() : nullptr;
  if (likeliest == nullptr) likeliest = &last_chosen;
  prefetcher_ = likeliest->channel->prefetcher_for(likeliest->index);
}

void Service::finish_batch(Worker& worker, Time now) {
  Batch& batch = worker.channel->collect();
  expire(batch.requests, now);
  if (inquiries_) [[unlikely]] {
    const std::byte* replies = worker.rings->replies_of(batch);
    if (batch.is_tick) {
      finish_tick(worker, replies, now);
      worker.finished_at = load_.hosts[worker.share].finished_at = now;
      return workers_.note_batch_finished(worker);
    }
    batch.requests = without_questions(batch.requests, replies, worker, now);
  }
  if (!table_.finish(std::exchange(batch.requests, {}), ReplyBatch{worker.rings->replies_of(batch)},
                     batch.staged_at, now)) {
    worker.channel->fail("a worker wrote a result that breaks the ring protocol");
  }
  const Duration at_host = now - batch.staged_at;
  load_.at_host_us.observe(whole_microseconds(at_host), batch.size);
  worker.allowance = guard_.allowance(batch.in_line, at_host);
  const Duration serving = now - std::max(batch.staged_at, std::exchange(worker.finished_at, now));
  if (has_deadlines_) worker.times.note(batch.size, serving);
  if (batch.express_reply != nullptr) ++load_.express;
  worker.requests += batch.size;
  worker.serving += serving;
  HostLoad& host = load_.hosts[worker.share];
  ++host.batches;
  host.requests += batch.size;
  host.serving += serving;
  host.finished_at = now;
  workers_.note_batch_finished(worker);
}

void Service::keep_house(Time now, bool edge_is_backed_up) {
  table_.name_senders_in(load_.last_drops, now);
  has_deadlines_ &= table_.ledger().in_flight > 0;
  if (has_deadlines_) drop_past_deadlines(queue_, now);
  queued_ -= expire(queue_, now) + expire(wide_.one, now);
  if (guard_.up()) shed(queue_, now);
  if (inquiries_) inquiries_->keep_house(now);
  if (inquiries_ && table_.ledger().in_flight + load_.ticks.in_flight == 0) inquiries_->free_long_answers();
  load_.workers_busy = 0;
  bool replies_wait = false;
  const auto wait_in = [&](const RequestList& queue) {
    return queue.empty() ? Duration::zero() : now - queue.front()->arrival;
  };
  Duration longest_queued = wait_in(queue_);
  for (Worker& worker : workers_.all()) {
    if (has_deadlines_) drop_past_deadlines(worker.waiting, now);
    queued_ -= expire(worker.waiting, now);
    if (guard_.up()) shed(worker.waiting, now);
    longest_queued = std::max(longest_queued, wait_in(worker.waiting));
    if (worker.load() == 0) continue;
    ++load_.workers_busy;
    replies_wait |= worker.rings->has_uncollected();
    for (unsigned age = 0; age < worker.load(); ++age) {
      Batch& batch = worker.rings->batch(age);
      if (!batch.borrowed && expire(batch.requests, now) > 0) workers_.suspend(worker);
    }
  }
  table_.set_held_up_by_edge(edge_is_backed_up && replies_wait);
  guard_.review(table_.ledger(), queued_ > 0, longest_queued, now);
  review_fairness(guard_.up() || longest_queued > guard_.longest_wait() / 4, now);
  read_gauges(longest_queued, now);
}

unsigned Service::expire(RequestList& list, Time now) {
  return table_.drop_older(list, now - config_.timeout, Drop::kTimedOut);
}

}  // namespace margay::nf
