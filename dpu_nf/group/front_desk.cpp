#include "group/front_desk.hpp"

#include <optional>

#include "config/fragments.hpp"
#include "group/client_policy.hpp"

namespace margay::nf {
namespace {

using framing::Kind;
using framing::Status;

Status status_of(Drop reason) {
  static_assert(static_cast<int>(Drop::kKernelError) + 1 == static_cast<int>(Status::kKernelError));
  return reason == Drop::kReplyTooLong ? Status::kTooLarge
                                       : static_cast<Status>(static_cast<int>(reason) + 1);
}

}  // namespace

FrontDesk::FrontDesk(const config::Network& network, const config::Service& service, ServiceLedger& ledger,
                     Outbox& outbox)
    : network_{network},
      service_{service},
      ledger_{ledger},
      outbox_{outbox},
      longest_reply_{config::largest_datagram(network.mtu)},
      requests_(service.backlog) {
  for (Request& request : requests_) unused_.push_back(request);
}

Request* FrontDesk::admit(const Datagram& datagram, Time now) {
  ++ledger_.requests;
  const auto turn_away = [&](Drop reason, bool wants_reply) {
    refuse(datagram.origin, datagram.payload, wants_reply, reason);
    return nullptr;
  };
  if (!may_answer(network_, datagram.client.address)) return turn_away(Drop::kNotAllowed, false);

  const Kind kind = framing::classify(service_, datagram.payload);
  // Source port 0 means that the sender wants no reply (RFC 768).
  const bool wants_reply = (kind == Kind::kRequest || kind == Kind::kBadRequest) && datagram.client.port != 0;
  if (kind == Kind::kNotARequest) return turn_away(Drop::kNotARequest, false);
  if (kind == Kind::kBadRequest || kind == Kind::kUnreadable)
    return turn_away(Drop::kBadRequest, wants_reply);
  if (datagram.payload.size() > service_.max_request) return turn_away(Drop::kTooLarge, wants_reply);
  if (unused_.empty()) return turn_away(Drop::kBusy, wants_reply);

  ++ledger_.in_flight;
  Request& request = unused_.pop_front();
  request.origin = datagram.origin;
  request.datagram = datagram.payload;
  request.flow = std::uint64_t{datagram.client.address} << 16U | datagram.client.port;
  request.arrival = now;
  request.wants_reply = wants_reply;
  request.retried = false;
  return &request;
}

void FrontDesk::answer(Request& request, std::span<const std::byte> body) {
  // sockperf exits on a reply that is longer than its messages.
  const std::size_t longest =
      service_.framing == config::Framing::kSockperf ? request.datagram.size() : longest_reply_;
  if (service_.header_bytes + body.size() > longest) {
    drop(request, Drop::kReplyTooLong);
    return;
  }
  post_reply(request.origin, request.datagram, Status::kOk, body);
  retire(request);
}

void FrontDesk::finish_one_way(Request& request) {
  ++ledger_.one_way;
  outbox_.releases.push_back(request.origin);
  retire(request);
}

void FrontDesk::drop(Request& request, Drop reason) {
  refuse(request.origin, request.datagram, request.wants_reply, reason);
  retire(request);
}

void FrontDesk::refuse(Origin origin, std::span<const std::byte> datagram, bool wants_reply, Drop reason) {
  ++ledger_.dropped[reason];
  if (wants_reply && service_.framing == config::Framing::kMargay) {
    post_reply(origin, datagram, status_of(reason), {});
  } else {
    outbox_.releases.push_back(origin);
  }
}

void FrontDesk::post_reply(Origin origin, std::span<const std::byte> datagram, Status status,
                           std::span<const std::byte> body) {
  // Filled in place: a copy of a struct that was just written stalls on store forwarding.
  Reply& reply = outbox_.replies.emplace_back();
  reply.origin = origin;
  reply.body = {body.data(), body.size()};
  reply.header_bytes = service_.header_bytes;
  reply.account = status == Status::kOk ? &ledger_ : nullptr;
  framing::write_reply_header(reply.header, service_, datagram, status, body.size());
}

void FrontDesk::retire(Request& request) {
  --ledger_.in_flight;
  unused_.push_front(request);  // The next request then gets one that is in the cache.
}

}  // namespace margay::nf
