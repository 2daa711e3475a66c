#pragma once

#include <vector>

#include "edge/client_policy.hpp"
#include "edge/dpdk/checksum.hpp"
#include "edge/outbox.hpp"
#include "service/request.hpp"

namespace margay::nf {

/// The clients' side of one service in one group. Every datagram comes in through `admit`, and every
/// request leaves through `answer`, `finish_one_way`, `drop` or `vet`, so the ledger is kept here alone.
class FrontDesk {
 public:
  FrontDesk(const config::Network& network, const config::Service& service, ServiceLedger& ledger,
            Tally<Frame>& other_frames, Outbox& outbox);

  /// The request that the datagram makes, or null if it has been refused. Its payload may be corrupt: before
  /// the pass ends, and before it goes anywhere, it must prove `intact` or go through `vet`.
  Request* admit(const Datagram& datagram, Time now);
  /// False if the request is corrupt. It has then ended, and counts as a broken frame and never as a request.
  bool vet(Request& request);

  [[nodiscard]] bool full() const { return unused_ == nullptr; }

  void answer(Request& request, std::span<const std::byte> body);
  void finish_one_way(Request& request);
  void drop(Request& request, Drop reason);

  [[nodiscard]] std::span<const std::byte> body_of(const Request& request) const {
    return request.datagram.subspan(service_.header_bytes);
  }

 private:
  std::nullptr_t turn_away(const Datagram& datagram, bool wants_reply, Drop reason);
  void discard_corrupt(Origin origin);
  void refuse(Origin origin, std::span<const std::byte> datagram, bool wants_reply, Drop reason);
  void post_reply(Origin origin, std::span<const std::byte> datagram, framing::Status status,
                  std::span<const std::byte> body);
  void retire(Request& request);

  ClientPolicy policy_;
  const config::Service& service_;
  ServiceLedger& ledger_;
  Tally<Frame>& other_frames_;
  Outbox& outbox_;
  std::size_t longest_reply_;
  std::vector<Request> requests_;  ///< The service's backlog, and so its quota of the port's packets.
  Request* unused_ = nullptr;      ///< A stack, so that the next request gets one that is in the cache.
};

// Every request takes these steps, so they are compiled into the loops that call them.

[[gnu::always_inline]] inline Request* FrontDesk::admit(const Datagram& datagram, Time now) {
  ++ledger_.requests;
  if (!policy_.admits(datagram.client.address)) [[unlikely]]
    return turn_away(datagram, false, Drop::kNotAllowed);

  using framing::Kind;
  const Kind kind = framing::classify(service_, datagram.payload);
  // Source port 0 means that the sender wants no reply (RFC 768).
  const bool wants_reply = (kind == Kind::kRequest || kind == Kind::kBadRequest) && datagram.client.port != 0;
  if (kind == Kind::kNotARequest) [[unlikely]]
    return turn_away(datagram, false, Drop::kNotARequest);
  if (kind == Kind::kBadRequest || kind == Kind::kUnreadable) [[unlikely]]
    return turn_away(datagram, wants_reply, Drop::kBadRequest);
  if (datagram.payload.size() > service_.max_request) [[unlikely]]
    return turn_away(datagram, wants_reply, Drop::kTooLarge);
  if (full()) [[unlikely]]
    return turn_away(datagram, wants_reply, Drop::kBusy);

  ++ledger_.in_flight;
  Request& request = *std::exchange(unused_, unused_->next);
  request.origin = datagram.origin;
  request.datagram = datagram.payload;
  request.flow = std::uint64_t{datagram.client.address} << 16U | datagram.client.port;
  request.arrival = now;
  request.header_sum = datagram.header_sum;
  request.wants_reply = wants_reply;
  request.retried = false;
  return &request;
}

[[gnu::always_inline]] inline void FrontDesk::answer(Request& request, std::span<const std::byte> body) {
  // sockperf exits on a reply that is longer than its messages.
  const std::size_t longest =
      service_.framing == config::Framing::kSockperf ? request.datagram.size() : longest_reply_;
  if (service_.header_bytes + body.size() > longest) [[unlikely]] {
    drop(request, Drop::kReplyTooLong);
    return;
  }
  ++ledger_.replies;
  post_reply(request.origin, request.datagram, framing::Status::kOk, body);
  retire(request);
}

[[gnu::always_inline]] inline void FrontDesk::post_reply(Origin origin, std::span<const std::byte> datagram,
                                                         framing::Status status,
                                                         std::span<const std::byte> body) {
  // Filled in place: a copy of a struct that was just written stalls on store forwarding.
  Reply& reply = outbox_.add_reply();
  reply.origin = origin;
  reply.body = {body.data(), body.size()};
  reply.header_bytes = service_.header_bytes;
  reply.account = status == framing::Status::kOk ? &ledger_ : nullptr;
  framing::write_reply_header(reply.header, service_, datagram, status, body.size());
}

[[gnu::always_inline]] inline void FrontDesk::retire(Request& request) {
  --ledger_.in_flight;
  request.next = std::exchange(unused_, &request);
}

}  // namespace margay::nf
