#include "service/request_table.hpp"

#include "edge/stream/call.hpp"
#include "framing/stream.hpp"

namespace margay::nf {
namespace {

using framing::Status;

Status status_of(Drop reason) {
  static_assert(static_cast<int>(Drop::kKernelError) + 1 == static_cast<int>(Status::kKernelError));
  if (reason == Drop::kDeadlinePassed) return Status::kDeadlinePassed;
  if (reason == Drop::kReplyTooLong) return Status::kTooLarge;
  if (reason == Drop::kReassemblyFull || reason == Drop::kRateLimited) return Status::kBusy;
  return static_cast<Status>(static_cast<int>(reason) + 1);
}

}  // namespace

RequestTable::RequestTable(const config::Config& config, std::size_t service, std::uint32_t longest_reply,
                           ServiceLedger& ledger, Outbox& outbox)
    : service_{config.services[service]},
      ledger_{ledger},
      outbox_{outbox},
      longest_reply_{longest_reply},
      header_bytes_{service_.header_bytes},
      to_{service_.reply_to ? static_cast<std::uint32_t>(service) : kToSender},
      requests_(service_.backlog) {
  for (Request& request : requests_) request.next = std::exchange(unused_, &request);
}

/// In place, since a copy of a struct that was just written stalls on store forwarding.
[[gnu::always_inline]] inline void RequestTable::fill(Send& send, const Message& request, Status status,
                                                      std::span<const std::byte> body) {
  send.handle = request.handle;
  send.body = {body.data(), body.size()};
  send.header_bytes = header_bytes_;
  send.to = to_;
  send.account = &ledger_;
  framing::write_reply_header(send.header, service_, request.bytes(), status, body.size());
}

[[gnu::always_inline]] inline void RequestTable::recycle(Request& request) {
  request.next = std::exchange(unused_, &request);
}

void RequestTable::close(Request& request) {
  --ledger_.in_flight;
  recycle(request);
}

std::optional<framing::Timing> RequestTable::timing_of(const Request& request) const {
  using namespace framing;
  if (service_.framing != config::Framing::kMargay ||
      !native::has_flag(request.message.bytes(), native::kWantsTiming))
    return std::nullopt;
  return Timing{std::chrono::ceil<Microseconds>(staged_at_ - request.arrival),
                std::chrono::ceil<Microseconds>(finished_at_ - staged_at_)};
}

void RequestTable::name_sender(Drop reason, auto sender) {
  if (witnesses_ == nullptr) return;
  if (Witness& witness = witnesses_[static_cast<std::size_t>(reason)]; witness.at != naming_at_)
    witness = {sender(), 0, naming_at_};
}

[[gnu::always_inline]] inline bool RequestTable::answer(Request& request, std::span<const std::byte> body) {
  // sockperf exits on a reply that is longer than its messages.
  const std::size_t longest =
      service_.framing == config::Framing::kSockperf ? request.message.size : longest_reply_;
  if (service_.header_bytes + body.size() > longest) [[unlikely]] {
    drop(request, Drop::kReplyTooLong);
    return false;
  }
  Send& send = outbox_.add_reply();
  fill(send, request.message, Status::kOk, body);
  if (const std::optional<framing::Timing> timing = timing_of(request))
    framing::native::set_timing(send.header, *timing);
  recycle(request);
  return true;
}

template <config::Framing kFraming>
unsigned RequestTable::answer_usual(RequestList& requests, ReplyBatch replies) {
  // Copies, since the compiler must take each store to a Send for one that could change the members.
  const std::uint32_t header_bytes = header_bytes_;
  const std::uint32_t to = to_;
  const std::size_t longest_body = longest_reply_ - header_bytes;
  ServiceLedger* const account = &ledger_;
  Send* const first = outbox_.next_reply();
  Send* send = first;
  Request* last = nullptr;
  for (Request* request = requests.front(); request != nullptr; request = request->next, ++send) {
    const auto word = std::bit_cast<std::uint32_t>(replies.result(request->ticket));
    const std::uint32_t bytes = word >> 16U;
    if (static_cast<ring::Outcome>(word) != ring::Outcome::kReply || bytes > request->ticket.room_bytes ||
        bytes > longest_body || !request->wants_reply || request->by_stream ||
        (kFraming == config::Framing::kMargay &&
         framing::native::has_flag(request->message.bytes(), framing::native::kWantsTiming)) ||
        (kFraming == config::Framing::kSockperf && header_bytes + bytes > request->message.size)) [[unlikely]]
      break;
    send->handle = request->message.handle;
    send->body = replies.reply(request->ticket, bytes);
    send->header_bytes = header_bytes;
    send->to = to;
    send->account = account;
    framing::write_reply_header<kFraming>(send->header, header_bytes, request->message.bytes(), Status::kOk,
                                          bytes);
    last = request;
  }
  if (last == nullptr) return 0;
  Request* const front = requests.take_up_to(*last).front();
  last->next = std::exchange(unused_, front);
  outbox_.add_replies_up_to(send);
  return static_cast<unsigned>(send - first);
}

bool RequestTable::finish(RequestList requests, ReplyBatch replies, Time staged_at, Time now) {
  using enum ring::Outcome;
  using enum config::Framing;
  staged_at_ = staged_at;
  finished_at_ = now;
  bool all_sound = true;
  unsigned answered = service_.framing == kRaw      ? answer_usual<kRaw>(requests, replies)
                      : service_.framing == kMargay ? answer_usual<kMargay>(requests, replies)
                                                    : answer_usual<kSockperf>(requests, replies);
  while (!requests.empty()) {
    Request& request = requests.pop_front();
    const ring::Result result = replies.result(request.ticket);
    if (request.by_stream || !ring::sound_and_short(result, request.ticket)) [[unlikely]] {
      all_sound &= finish_otherwise(request, result, replies);
    } else if (result.outcome == kReply && request.wants_reply) [[likely]] {
      if (answer(request, replies.reply(request.ticket, result.reply_bytes))) ++answered;
    } else if (result.outcome == kReply || result.outcome == kNoReply) {
      ++ledger_.one_way;
      outbox_.release(request.message.handle);
      close(request);
    } else {
      drop(request, result.outcome == kBadRequest ? Drop::kBadRequest : Drop::kKernelError);
    }
  }
  ledger_.replies += answered;
  ledger_.in_flight -= answered;
  return all_sound;
}

[[gnu::noinline]] bool RequestTable::finish_otherwise(Request& request, ring::Result result,
                                                      ReplyBatch replies) {
  using enum ring::Outcome;
  if (!ring::sound(result, request.ticket)) {
    drop(request, Drop::kHostLost);
    return false;
  }
  const ring::Outcome ending = result.ending();
  if (ending == kBadRequest || ending == kKernelError) {
    drop(request, ending == kBadRequest ? Drop::kBadRequest : Drop::kKernelError);
  } else if (ending == kNoReply || !request.wants_reply) {
    ++ledger_.one_way;
    if (request.by_stream) {
      call_of(request.message).dismiss();
    } else {
      outbox_.release(request.message.handle);
    }
    close(request);
  } else if (request.by_stream) {
    answer_streamed(request, replies.long_reply(request.ticket, result));
  } else {
    drop(request, Drop::kReplyTooLong);
  }
  return true;
}

void RequestTable::answer_streamed(Request& request, std::span<const std::byte> body) {
  StreamCall& call = call_of(request.message);
  if (header_bytes_ + body.size() > framing::longest_reply(service_, request.message.size)) {
    drop(request, Drop::kReplyTooLong);
  } else if (!call.has_client()) {
    drop(request, Drop::kClientGone);
  } else {
    ++ledger_.replies;
    call.timing = timing_of(request);
    call.answer(body);
    close(request);
  }
}

Request& RequestTable::open_streamed(const Message& message, std::uint64_t flow, bool wants_reply, Time now) {
  Request& request = open({.message = message, .sender = {IpAddress::v4(0), 0}}, wants_reply, now);
  request.flow = flow;
  request.by_stream = true;
  return request;
}

void RequestTable::refuse_streamed(const Message& message, bool wants_reply, Drop reason) {
  ++ledger_.requests;
  count_streamed_drop(message, wants_reply, reason);
}

void RequestTable::count_streamed_drop(const Message& message, bool wants_reply, Drop reason) {
  ++ledger_.dropped[reason];
  name_sender(reason, [&] { return call_of(message).client(); });
  if (reason == Drop::kClientGone || reason == Drop::kNotARequest) {
    call_of(message).dismiss();
  } else {
    call_of(message).fail(status_of(reason), wants_reply);
  }
}

void RequestTable::refuse(const Message& message, bool wants_reply, Drop reason) {
  ++ledger_.requests;
  count_drop(message, wants_reply, reason);
}

void RequestTable::describe(const Message& message, std::string_view description) {
  if (description.empty()) return refuse(message, true, Drop::kNoHost);
  // Or a forged sender's address would be sent more than the forger had to.
  if (header_bytes_ + description.size() > std::min<std::size_t>(message.size, longest_reply_))
    return refuse(message, true, Drop::kReplyTooLong);
  ++ledger_.requests;
  ++ledger_.replies;
  fill(outbox_.add_reply(), message, Status::kOk, std::as_bytes(std::span{description}));
}

void RequestTable::describe_streamed(const Message& message, std::string_view description) {
  if (description.empty()) return refuse_streamed(message, true, Drop::kNoHost);
  ++ledger_.requests;
  ++ledger_.replies;
  call_of(message).answer(std::as_bytes(std::span{description}));
}

std::optional<Drop> RequestTable::send_unasked(std::uint64_t id, std::span<const std::byte> body,
                                               ServiceLedger& account) {
  if (header_bytes_ + body.size() > longest_reply_) return Drop::kReplyTooLong;
  MessageHandle handle = outbox_.blank();
  if (handle == nullptr) return Drop::kTxFull;
  framing::Header asked = framing::native::make_request(id);
  if (service_.framing == config::Framing::kSockperf)
    asked = std::bit_cast<framing::Header>(std::array{htobe64(id), std::uint64_t{0}});
  Send& send = outbox_.add_reply();
  fill(send, {handle, asked.data(), sizeof asked}, Status::kOk, body);
  send.account = &account;
  ++account.replies;
  return std::nullopt;
}

/// The ledger is copied only between passes, so no reader sees `requests` go down.
void RequestTable::forget(Request& request) {
  --ledger_.requests;
  close(request);
}

void RequestTable::drop(Request& request, Drop reason) {
  if (request.by_stream) {
    count_streamed_drop(request.message, request.wants_reply, reason);
  } else {
    count_drop(request.message, request.wants_reply, reason);
  }
  close(request);
}

void RequestTable::count_drop(const Message& message, bool wants_reply, Drop reason) {
  const Drop counted = reason == Drop::kBusy && held_up_by_edge_ ? Drop::kTxFull : reason;
  ++ledger_.dropped[counted];
  name_sender(counted, [&] { return outbox_.sender_of(message.handle); });
  if (wants_reply && service_.framing == config::Framing::kMargay) {
    fill(outbox_.add_notice(), message, status_of(reason), {});
  } else {
    outbox_.release(message.handle);
  }
}

}  // namespace margay::nf
