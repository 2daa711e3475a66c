// A service's steps for requests whose clients have given them deadlines.
#include "service/service.hpp"

namespace margay::nf {

std::optional<Duration> Service::deadline_of(const Request& request) const {
  // A call that has asked a peer has been run already.
  return has_begun(request) ? std::nullopt : framing::native::deadline_of(request.message.bytes());
}

void Service::drop_past_deadlines(RequestList& queue, Time now) {
  for (; !queue.empty(); --queued_) {
    const std::optional<Duration> deadline = deadline_of(*queue.front());
    if (!deadline || now - queue.front()->arrival < *deadline) return;
    table_.drop(queue.pop_front(), Drop::kDeadlinePassed);
  }
}

/// In a queue that never drains, every request would be begun just in time and answered just too late. So a
/// request is given to a worker only if the reply is expected with a quarter of its deadline to spare.
///
/// The estimate is from the worker's last batch, and may be poor. So a request that a busy worker cannot take
/// waits. Only an idle worker's word drops one early, and it still tries the last that there is.
unsigned Service::keep_deadlines(Worker& worker, unsigned most, Time now) {
  RequestList& queue = queue_for(worker);
  const Duration each = std::max(worker.last_at_host / worker.last_in_line, Duration{1});
  const unsigned held = worker.rings->requests_held();
  RequestList taken;
  unsigned count = 0;
  while (!queue.empty() && count < most) {
    const Request& request = *queue.front();
    const std::optional<Duration> deadline = deadline_of(request);
    if (deadline) {
      const Duration left = request.arrival + *deadline - now;
      // A batch ends as a whole. It may take half of a deadline, so that a GPU still gets large ones.
      const auto batch =
          static_cast<unsigned>(std::clamp<Duration::rep>(*deadline / 2 / each, 1, std::min(most, queued_)));
      const bool in_time = each * (held + batch) <= left - *deadline / 4;
      const bool is_last_chance = held + count == 0 && request.next == nullptr;
      if (left <= Duration::zero() || (!in_time && held == 0 && !is_last_chance)) {
        table_.drop(queue.pop_front(), Drop::kDeadlinePassed);
        --queued_;
        continue;
      }
      // A GPU takes as long over a small batch as over a full one, so small ones in line would waste its
      // time.
      const bool can_fill_up =
          held > 0 && count == 0 && queued_ < most && worker.last_at_host > *deadline / 16;
      if ((!in_time && !is_last_chance) || can_fill_up || count >= batch) break;
      most = batch;
    }
    taken.push_back(queue.pop_front());
    ++count;
  }
  queue.merge(taken);
  return count;
}

}  // namespace margay::nf
