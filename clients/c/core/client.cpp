#include "core/client.hpp"

#include <sys/timerfd.h>

namespace margay::client {
namespace {

Outcome outcome_of(const Failure& failure) {
  return {.status = static_cast<int>(failure.fault()), .body = {}, .error = failure.what()};
}

}  // namespace

Client::Client(const Destination& destination, Time deadline)
    : destination_{destination}, channel_{open_channel(destination, deadline)} {}

void Client::set_extras(const Extras& extras) {
  extras_ = extras;
  has_asked_for_timing_ |= extras.timing;
}

Outcome Client::call(std::string_view body, Time deadline) {
  return finish_call(body, {std::nullopt, deadline});
}

Outcome Client::describe(Time deadline) {
  const Request request{std::nullopt, deadline, true};
  if (destination_.is_connected()) return finish_call("", request);
  // No datagram gets an answer that is larger than itself. The first size fits one frame on any path.
  Outcome outcome;
  for (const std::size_t bytes : {1232U, 8192U, 65000U}) {
    outcome = finish_call(std::string(bytes - destination_.header_bytes, '\0'), request);
    if (outcome.status != static_cast<int>(framing::Status::kTooLarge)) return outcome;
  }
  outcome.error = "too_large: the description is longer than the service's datagrams; ask over TCP";
  return outcome;
}

Outcome Client::finish_call(std::string_view body, const Request& request) {
  called_.reset();
  start(body, request);
  while (!called_) wait_and_work(request.deadline);
  set_doorbell();
  return std::move(*called_);
}

void Client::send(std::string_view body, Time deadline, bool one_way) {
  check_room_for(body);
  failure_.reset();
  has_unconfirmed_sends_ = true;
  transmit(request_header(destination_, next_id_++, body.size(), one_way, extras_), body);
  work();  // Over loopback, Linux knows of a closed port as soon as the datagram is sent.
  while (!failure_ && channel_->unsent() > 0) {
    if (Clock::now() >= deadline)
      throw Failure{Fault::kNoReply, "{} did not take the request in time", name_of(destination_)};
    wait_and_work(deadline);
  }
  if (failure_) throw Failure{*failure_};
}

void Client::finish(Time deadline) {
  if (!has_unconfirmed_sends_) return;
  // A reply to a closed socket resets the connection, and the server then drops what it has yet to read.
  while (channel_ && (!channel_->delivered() || (destination_.is_connected() && replies_owed_ > 0))) {
    if (Clock::now() >= deadline)
      throw Failure{Fault::kNoReply, "{} did not acknowledge the request in time", name_of(destination_)};
    wait_and_work(Clock::now() + std::chrono::milliseconds{1});
  }
  if (!channel_) throw Failure{*failure_};
  has_unconfirmed_sends_ = false;
}

void Client::submit(std::string_view body, Time deadline, std::uint64_t tag) {
  start(body, {tag, deadline});
  set_doorbell();
}

std::optional<Outcome> Client::poll(Time deadline) {
  if (ended_.empty()) work();
  while (ended_.empty() && !open_.empty() && Clock::now() < deadline) wait_and_work(deadline);
  if (ended_.empty()) return std::nullopt;
  Outcome outcome = std::move(ended_.front());
  ended_.pop_front();
  set_doorbell();
  return outcome;
}

void Client::check_room_for(std::string_view body) {
  if (destination_.body_limit() < body.size()) {
    throw Failure{Fault::kInvalid, "a body of {} bytes is too large: {} leaves {} bytes for it", body.size(),
                  destination_.limited_by(), destination_.body_limit()};
  }
  if (channel_ && channel_->unsent() > 0) work();
  if (!channel_) throw Failure{*failure_};
  if (channel_->unsent() >= kMostQueued) {
    throw Failure{Fault::kQueueFull, "{} MiB of requests wait for {} to take them; poll, and try again",
                  kMostQueued >> 20U, name_of(destination_)};
  }
}

void Client::start(std::string_view body, const Request& request) {
  if (destination_.address.address.is_multicast())
    throw Failure{Fault::kInvalid, "{} is a multicast group, which never answers its caller",
                  name_of(destination_)};
  check_room_for(body);
  const std::uint64_t id = next_id_++;
  deadlines_.emplace(request.deadline, id);
  open_.emplace(id, request).first->second.has_extras = !request.for_description && extras_.any();
  ++replies_owed_;
  transmit(request.for_description ? description_header(destination_, id)
                                   : request_header(destination_, id, body.size(), false, extras_),
           body);
}

void Client::transmit(const framing::Header& header, std::string_view body) {
  try {
    channel_->queue(header, body);
    channel_->flush();
  } catch (const Failure& failure) {
    fail_all(failure);
  } catch (const std::bad_alloc&) {  // Half a message may be on its way.
    fail_all(Failure{Fault::kSystem, "there is no memory to queue the request"});
  }
}

void Client::wait_and_work(Time deadline) {
  wait_for(channel_->watched(), std::min(deadline, next_deadline()));
  work();
}

void Client::work() {
  // A reply that came while the caller was busy is not late. The bound is for a sender that never stops.
  constexpr int kMostReadsBeforeExpiry = 4096;
  const Time now = Clock::now();
  for (int reads = 0; exchange() && next_deadline() <= now && reads < kMostReadsBeforeExpiry; ++reads) {
  }
  while (next_deadline() <= now) {
    end(open_.find(deadlines_.begin()->second),
        outcome_of(Failure{Fault::kNoReply, "no reply from {} in time", name_of(destination_)}));
  }
  set_doorbell();
}

bool Client::exchange() {
  if (!channel_) return false;
  try {
    const bool heard = channel_->receive([this](std::string_view message) { take_reply(message); });
    channel_->flush();
    return heard;
  } catch (const Failure& failure) {
    fail_all(failure);
  } catch (const std::bad_alloc&) {  // A part of the stream may be lost.
    fail_all(Failure{Fault::kSystem, "there is no memory for a reply"});
  }
  return false;
}

void Client::take_reply(std::string_view message) {
  const std::optional<Reply> reply = parse_reply(destination_, message, has_asked_for_timing_);
  if (!reply && destination_.is_connected()) {
    throw Failure{Fault::kDisconnected, "what came from {} was no reply, so check the port and the framing",
                  name_of(destination_)};
  }
  --replies_owed_;
  const auto request = !reply ? open_.end() : reply->id ? open_.find(*reply->id) : open_.begin();
  if (request == open_.end()) {
    heard_stray_ = true;
  } else if (reply->status == framing::Status::kOk) {
    end(request, {.body = std::string{reply->body}, .error = {}, .timing = reply->timing});
  } else {
    std::string error = explain(reply->status);
    if (reply->status == framing::Status::kBadRequest && request->second.has_extras)
      error += fmt::format(". Also, {}", kExtrasHint);
    end(request, {.status = static_cast<int>(reply->status), .body = {}, .error = std::move(error)});
  }
}

void Client::end(Requests::iterator request, Outcome outcome) {
  const auto& [tag, deadline, for_description, has_extras] = request->second;
  outcome.tag = tag.value_or(0);
  if (tag) {
    ended_.push_back(std::move(outcome));
  } else {
    called_ = std::move(outcome);
  }
  deadlines_.erase({deadline, request->first});
  open_.erase(request);
}

void Client::fail_all(const Failure& failure) {
  failure_ = failure;
  while (!open_.empty()) end(open_.begin(), outcome_of(failure));
  if (!destination_.is_connected()) return;
  if (doorbell_) doorbell_->poller.watch(doorbell_->channel, kNothingWatched, 0);
  channel_.reset();
}

Time Client::next_deadline() const { return deadlines_.empty() ? Time::max() : deadlines_.begin()->first; }

int Client::descriptor() {
  if (!doorbell_) {
    Doorbell made;
    made.timer = FileDescriptor{checked(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC), "make a timer")};
    Watched timer = kNothingWatched;
    made.poller.watch(timer, watching(made.timer.get()), 0);
    doorbell_ = std::move(made);
    set_doorbell();
  }
  return doorbell_->poller.descriptor();
}

void Client::set_doorbell() {
  if (!doorbell_) return;
  if (channel_) doorbell_->poller.watch(doorbell_->channel, channel_->watched(), 0);
  // A time long past keeps the timer readable, and setting it anew takes that back. Zero turns it off.
  const Time due = ended_.empty() ? next_deadline() : Time{Duration{1}};
  if (std::exchange(doorbell_->due, due) == due) return;
  const itimerspec setting{.it_interval = {},
                           .it_value = due == Time::max() ? timespec{} : to_timespec(due.time_since_epoch())};
  checked(timerfd_settime(doorbell_->timer.get(), TFD_TIMER_ABSTIME, &setting, nullptr), "set a timer");
}

}  // namespace margay::client
