#pragma once

#include <vector>

#include "edge/outbox.hpp"
#include "host/link/cache_hints.hpp"
#include "request.hpp"

namespace margay::nf {

/// One service's requests in flight in one group. Every request begins and ends here, so this is where the
/// ledger is kept, and where clients are answered.
class RequestTable {
 public:
  /// `longest_reply` includes the framing's header.
  RequestTable(const config::Config& config, std::size_t service, std::uint32_t longest_reply,
               ServiceLedger& ledger, Outbox& outbox);

  [[nodiscard]] const ServiceLedger& ledger() const { return ledger_; }
  [[nodiscard]] bool full() const { return unused_ == nullptr; }

  /// A number below the service's `backlog`.
  [[nodiscard]] std::size_t slot_of(const Request& request) const {
    return static_cast<std::size_t>(&request - requests_.data());
  }
  [[nodiscard]] Request& in_slot(std::size_t slot) { return requests_[slot]; }

  /// The table must not be full.
  [[gnu::always_inline]] Request& open(const Arrival& arrival, bool wants_reply, Time now) {
    const std::uint64_t flow = arrival.sender.flow();  // Before any store, while the address is in registers.
    ++ledger_.requests;
    ++ledger_.in_flight;
    Request& request = *std::exchange(unused_, unused_->next);
    begin(request, arrival.message, flow, wants_reply, now);
    return request;
  }
  // The same for many: `begin` each from `first_unused` on, and then open them together.
  [[nodiscard]] Request* first_unused() const { return unused_; }
  [[gnu::always_inline]] static void begin(Request& request, const Message& message, std::uint64_t flow,
                                           bool wants_reply, Time now) {
    request.message = message;
    request.flow = flow;
    request.arrival = now;
    request.wants_reply = wants_reply;
    request.retried = false;
    request.by_stream = false;
    request.modesty = Modesty::kNone;
  }
  RequestList open_up_to(Request& last, unsigned count) {
    ledger_.requests += count;
    ledger_.in_flight += count;
    return RequestList::of(*std::exchange(unused_, last.next), last);
  }
  /// Counts a request that is never opened.
  void refuse(const Message& message, bool wants_reply, Drop reason);
  // The same two for a message whose handle is a StreamCall.
  Request& open_streamed(const Message& message, std::uint64_t flow, bool wants_reply, Time now);
  void refuse_streamed(const Message& message, bool wants_reply, Drop reason);
  /// Counts and answers a request for the service's description, which is empty while no host is up. The
  /// outbox must have room for a reply.
  void describe(const Message& message, std::string_view description);
  void describe_streamed(const Message& message, std::string_view description);
  /// Sends a tick's reply to `reply_to`, and counts it in that account, or else says why not. The outbox must
  /// have room for it.
  std::optional<Drop> send_unasked(std::uint64_t id, std::span<const std::byte> body, ServiceLedger& account);
  /// Undoes `open`, in the same pass, for a message that the edge has taken back.
  void forget(Request& request);

  /// Ends a batch's requests as their worker did. False if a result breaks the ring protocol.
  bool finish(RequestList requests, ReplyBatch replies, Time staged_at = {}, Time now = {});
  void drop(Request& request, Drop reason);
  /// Drops the list's requests that arrived before `limit`, and returns how many.
  unsigned drop_older(RequestList& list, Time limit, Drop reason) {
    unsigned dropped = 0;
    for (; !list.empty() && list.front()->arrival < limit; ++dropped) drop(list.pop_front(), reason);
    return dropped;
  }

  /// Until the next call, it notes who sent the first request that it drops for each reason.
  void name_senders_in(std::span<Witness, Tally<Drop>::kSize> witnesses, Time now) {
    witnesses_ = witnesses.data();
    naming_at_ = now;
  }
  /// While replies wait for the edge, more workers would not help, so `busy` is counted as `tx_full`.
  void set_held_up_by_edge(bool held_up) { held_up_by_edge_ = held_up; }

 private:
  /// Answers the datagrams at the front that have sound replies, and returns how many.
  template <config::Framing kFraming>
  unsigned answer_usual(RequestList& requests, ReplyBatch replies);
  /// False if it is dropped instead. Otherwise the caller counts it.
  bool answer(Request& request, std::span<const std::byte> body);
  /// For a request on a connection, a long result or an unsound one. False for the last.
  bool finish_otherwise(Request& request, ring::Result result, ReplyBatch replies);
  void answer_streamed(Request& request, std::span<const std::byte> body);
  void count_streamed_drop(const Message& message, bool wants_reply, Drop reason);
  void name_sender(Drop reason, auto sender);
  /// None unless its client has asked.
  [[nodiscard]] std::optional<framing::Timing> timing_of(const Request& request) const;
  void count_drop(const Message& message, bool wants_reply, Drop reason);
  void fill(Send& send, const Message& request, framing::Status status, std::span<const std::byte> body);
  void recycle(Request& request);
  void close(Request& request);

  const config::Service& service_;
  ServiceLedger& ledger_;
  Outbox& outbox_;
  std::size_t longest_reply_;
  // Side by side as in a Send, so that one store sets both.
  std::uint32_t header_bytes_;
  std::uint32_t to_;
  std::vector<Request> requests_;  ///< The service's backlog, and so its quota of the edge's buffers.
  Request* unused_ = nullptr;      ///< A stack, so that the next request gets one that is in the cache.
  bool held_up_by_edge_ = false;
  Witness* witnesses_ = nullptr;
  Time naming_at_;
  Time staged_at_, finished_at_;  ///< Of the batch that is being finished.
};

}  // namespace margay::nf
