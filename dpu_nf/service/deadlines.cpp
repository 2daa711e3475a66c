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

/// In a queue that never drains, every request would be begun just in time and answered just too late. So
/// while more wait than a batch takes, those that would leave little of their deadlines to spare are dropped.
///
/// The estimate may be poor. So a request that a busy worker cannot take waits, and only an idle worker drops
/// any. That drops none at first, and more only as batch after batch bears its estimate out.
unsigned Service::keep_deadlines(Worker& worker, unsigned most, Time now) {
  RequestList& queue = queue_for(worker);
  drop_past_deadlines(queue, now);
  const BatchTimes& times = worker.times;
  const bool is_idle = worker.load() == 0;
  const Duration ahead = times.of(worker.rings->requests_held(), worker.load());
  // What a slow host cannot answer in time, the others may.
  const unsigned may_drop = is_idle && worker.pace < Pace::kSetAside ? worker.may_drop : 0;
  unsigned waiting = 0;
  for (const Request* each = queue.front(); each != nullptr && waiting <= most + may_drop; each = each->next)
    ++waiting;

  RequestList taken;
  unsigned count = 0;
  unsigned dropped = 0;
  bool would_drop_more = false;
  while (!queue.empty() && count < most) {
    const Request& request = *queue.front();
    if (const std::optional<Duration> deadline = deadline_of(request)) {
      const Duration left = request.arrival + *deadline - now;
      if (left <= Duration::zero()) {
        table_.drop(queue.pop_front(), Drop::kDeadlinePassed);
        --queued_;
        continue;
      }
      const unsigned largest = times.largest_for(*deadline, most);
      const Duration takes = times.of(std::min(largest, waiting - dropped));
      // Nothing says when a worker that has not been timed will be free.
      const bool in_time = (is_idle || times.is_known()) &&
                           ahead + takes + std::min(*deadline / 4, (*deadline - takes) / 2) <= left;
      // A GPU takes as long over a small batch as over a full one, so small ones in line would waste its
      // time.
      const bool can_fill_up = waiting < most && takes > *deadline / 16;
      if (count >= largest || (!is_idle && (!in_time || can_fill_up))) break;
      if (!in_time && waiting - dropped > largest) {
        if (dropped < may_drop) {
          table_.drop(queue.pop_front(), Drop::kDeadlinePassed);
          --queued_;
          ++dropped;
          continue;
        }
        would_drop_more = true;
      }
      most = largest;
    }
    taken.push_back(queue.pop_front());
    ++count;
  }
  if (is_idle) {
    worker.may_drop = std::min(
        would_drop_more ? 2 * (may_drop + count) : std::max(2 * dropped, may_drop * 3 / 4), config_.backlog);
  }
  queue.merge(taken);
  return count;
}

}  // namespace margay::nf
