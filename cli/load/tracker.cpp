#include "load/tracker.hpp"

namespace margay::load {

Tracker::Tracker(const Plan& plan, const Bodies& bodies, Result& result)
    : plan_{plan},
      bodies_{bodies},
      result_{result},
      in_order_{plan.target.framing == config::Framing::kRaw && plan.target.is_connected()},
      raw_{plan.target.framing == config::Framing::kRaw && !in_order_},
      first_timed_{plan.warm_up_requests(result.rate)},
      unanswered_(in_order_ ? plan.flows : 0),
      oldest_of_flow_(plan.flows) {
  window_.reserve(std::min(kWindow, plan.requests(result.rate)));
  if (!raw_) return;
  for (std::size_t body = 0; body < bodies.count(); ++body) {
    const auto expected = bodies.expected(body);
    first_alike_.push_back(expected ? first_to_expect_.try_emplace(*expected, body).first->second : 0);
  }
}

void Tracker::sent(std::size_t flow, Time due, Time now) {
  const std::uint64_t number = result_.sent++;
  if (number >= first_timed_) result_.send_lag.add(now - due);
  if (!plan_.target.awaits_reply()) {
    ++result_.one_way;
    return;
  }
  if (number < kWindow) window_.emplace_back();
  if (number - oldest_ == kWindow) retire_oldest();
  request(number) = {.due = due, .deadline = now + plan_.timeout, .flow = static_cast<std::uint32_t>(flow)};
  ++result_.pending;
  if (raw_) raw_pending_.insert(raw_key(number));
  if (in_order_) unanswered_[flow].push(number);
}

bool Tracker::received(std::size_t flow, std::string_view message, Time now) {
  const auto reply = client::parse_reply(plan_.target, message, plan_.extras.timing);
  std::optional<std::uint64_t> number;
  if (reply && plan_.target.awaits_reply()) {
    number = reply->id   ? match_id(flow, *reply->id)
             : in_order_ ? match_in_order(flow)
                         : match_raw(flow, reply->body);
  }
  if (!number) {
    ++result_.strays;
    return false;
  }
  const Request& asked = request(*number);
  if (asked.state == State::kAnswered) {
    ++result_.duplicates;
    return false;
  }
  move_to(State::kAnswered, *number);
  if (reply->status != framing::Status::kOk) {
    ++result_.failures[reply->status];
    return false;
  }
  if (reply->body != bodies_.expected(*number).value_or(reply->body)) {
    ++result_.wrong;
    return false;
  }
  const Duration latency = now - asked.due;
  if (now > asked.deadline) {
    ++result_.late;
  } else {
    ++result_.ok;
    if (plan_.extras.deadline && latency > *plan_.extras.deadline) ++result_.past_deadline;
  }
  if (*number >= first_timed_) record(latency, reply->timing);
  return true;
}

void Tracker::record(Duration latency, const std::optional<framing::Timing>& timing) {
  result_.latency.add(latency);
  if (!timing) return;
  result_.queued.add(timing->queued);
  result_.at_host.add(timing->at_host);
  result_.elsewhere.add(client::time_elsewhere(latency, *timing));
}

void Tracker::expire(Time now) {
  while (result_.pending > 0 &&
         (request(oldest_).state != State::kPending || request(oldest_).deadline < now)) {
    retire_oldest();
  }
}

void Tracker::abandon(const std::function<bool(std::size_t flow)>& has_ended) {
  for (std::uint64_t number = oldest_; result_.pending > 0 && number < result_.sent; ++number) {
    if (request(number).state == State::kPending && has_ended(request(number).flow))
      move_to(State::kLost, number);
  }
}

Tracker::RawKey Tracker::raw_key(std::uint64_t number) {
  return {request(number).flow, first_alike_[number % first_alike_.size()], number};
}

std::optional<std::uint64_t> Tracker::match_id(std::size_t flow, std::uint64_t id) {
  const std::uint64_t number = id - first_id_;
  if (number >= result_.sent || result_.sent - number > kWindow || request(number).flow != flow) {
    return std::nullopt;
  }
  return number;
}

/// The flow's oldest pending request that expects this body; for a body that none ever does, its oldest.
std::optional<std::uint64_t> Tracker::match_raw(std::size_t flow, std::string_view body) {
  const auto known = first_to_expect_.find(body);
  if (known != first_to_expect_.end() || first_to_expect_.empty()) {
    const std::size_t alike = first_to_expect_.empty() ? 0 : known->second;
    const auto found = raw_pending_.lower_bound({flow, alike, 0});
    if (found == raw_pending_.end()) return std::nullopt;
    const auto [its_flow, its_alike, number] = *found;
    if (its_flow != flow || its_alike != alike) return std::nullopt;
    return number;
  }
  std::uint64_t& number = oldest_of_flow_[flow];
  for (number = std::max(number, oldest_); number < result_.sent; ++number) {
    if (request(number).flow == flow && request(number).state == State::kPending) return number;
  }
  return std::nullopt;
}

/// A connection loses no raw reply and keeps their order, so there is nothing to guess.
std::optional<std::uint64_t> Tracker::match_in_order(std::size_t flow) {
  if (unanswered_[flow].empty()) return std::nullopt;
  const std::uint64_t number = unanswered_[flow].front();
  unanswered_[flow].pop();
  return match_id(flow, id_of(number));
}

void Tracker::move_to(State state, std::uint64_t number) {
  --(request(number).state == State::kPending ? result_.pending : result_.lost);
  if (state == State::kLost) ++result_.lost;
  request(number).state = state;
  if (raw_) raw_pending_.erase(raw_key(number));
}

void Tracker::retire_oldest() {
  if (request(oldest_).state == State::kPending) move_to(State::kLost, oldest_);
  ++oldest_;
}

}  // namespace margay::load
