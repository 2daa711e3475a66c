#include "service/request_table.hpp"

namespace margay::nf {
namespace {

using framing::Status;

Status status_of(Drop reason) {
  static_assert(static_cast<int>(Drop::kKernelError) + 1 == static_cast<int>(Status::kKernelError));
  if (reason == Drop::kReplyTooLong) return Status::kTooLarge;
  if (reason == Drop::kReassemblyFull) return Status::kBusy;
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

[[gnu::always_inline]] inline bool RequestTable::answer(Request& request, std::span<const std::byte> body) {
  // sockperf exits on a reply that is longer than its messages.
  const std::size_t longest =
      service_.framing == config::Framing::kSockperf ? request.message.size : longest_reply_;
  if (service_.header_bytes + body.size() > longest) [[unlikely]] {
    drop(request, Drop::kReplyTooLong);
    return false;
  }
  fill(outbox_.add_reply(), request.message, Status::kOk, body);
  recycle(request);
  return true;
}

bool RequestTable::finish(RequestList requests, ReplyBatch replies) {
  using enum ring::Outcome;
  bool all_sound = true;
  unsigned answered = 0;
  while (!requests.empty()) {
    Request& request = requests.pop_front();
    const ring::Result result = replies.result(request.ticket);
    if (!ring::sound(result, request.ticket)) [[unlikely]] {
      all_sound = false;
      drop(request, Drop::kHostLost);
    } else if (result.outcome == kReply && request.wants_reply) [[likely]] {
      if (answer(request, replies.reply(request.ticket, result))) ++answered;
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

void RequestTable::refuse(const Message& message, bool wants_reply, Drop reason) {
  ++ledger_.requests;
  count_drop(message, wants_reply, reason);
}

/// The ledger is copied only between passes, so no reader sees `requests` go down.
void RequestTable::forget(Request& request) {
  --ledger_.requests;
  close(request);
}

void RequestTable::drop(Request& request, Drop reason) {
  count_drop(request.message, request.wants_reply, reason);
  close(request);
}

void RequestTable::count_drop(const Message& message, bool wants_reply, Drop reason) {
  ++ledger_.dropped[reason == Drop::kBusy && held_up_by_edge_ ? Drop::kTxFull : reason];
  if (wants_reply && service_.framing == config::Framing::kMargay) {
    fill(outbox_.add_notice(), message, status_of(reason), {});
  } else {
    outbox_.release(message.handle);
  }
}

}  // namespace margay::nf
