#pragma once

#include "edge/client_policy.hpp"
#include "edge/edge.hpp"

namespace margay::nf {

struct Verdict {
  bool wants_reply = false;
  bool refused = false;
  Drop reason{};
  bool has_deadline = false;
};

/// A quick test for the messages that `Admission::judge` takes as requests which want replies. It leaves out
/// all but whole ones, from one machine, over IPv4.
template <config::Framing kFraming>
struct UsualRequests {
  [[nodiscard, gnu::always_inline]] bool include(const Arrival& arrival) const {
    if (!arrival.is_plainly_for(port) || arrival.sender.port == 0 ||
        !senders.include(arrival.sender.address) || arrival.message.size > max_request) [[unlikely]]
      return false;
    if constexpr (kFraming == config::Framing::kMargay)
      return framing::native::is_plain_request(arrival.message.bytes());
    if constexpr (kFraming == config::Framing::kSockperf)
      return arrival.message.size >= header_bytes &&
             framing::sockperf::classify(arrival.message.bytes()) == framing::Kind::kRequest;
    return true;
  }

  Ipv4Clients senders;
  std::uint32_t max_request = 0;
  std::uint32_t header_bytes = 0;
  std::uint16_t port = 0;
};

/// Decides which messages a service takes as requests, and which senders may be answered.
class Admission {
 public:
  Admission(const config::Network& network, const config::Service& service)
      : policy_{network}, service_{service} {}

  void reread_config() { policy_.reread_config(); }

  [[nodiscard]] bool has_usual() const { return policy_.ipv4_needs_no_list() && service_.reply; }
  /// Only if it has any.
  template <config::Framing kFraming>
  [[nodiscard]] UsualRequests<kFraming> usual() const {
    return {policy_.ipv4_clients(), service_.max_request, service_.header_bytes,
            service_.udp_port.value_or(0)};
  }

  [[nodiscard, gnu::always_inline]] Verdict judge(const Arrival& arrival) const {
    if (!policy_.admits(arrival.sender.address)) [[unlikely]]
      return {false, true, Drop::kNotAllowed};

    using framing::Kind;
    const Kind kind = framing::classify(service_, arrival.message.bytes());
    if (kind == Kind::kNotARequest) [[unlikely]]
      return {false, true, Drop::kNotARequest};
    bool wants_reply = kind == Kind::kRequest || kind == Kind::kBadRequest;
    if (arrival.receipt != Receipt::kWhole || arrival.multicast || arrival.sender.port == 0) [[unlikely]] {
      // Source port 0 asks for no reply (RFC 768), and a group's members would all answer at once.
      if (!service_.reply_to && (arrival.multicast || arrival.sender.port == 0)) wants_reply = false;
      if (arrival.receipt != Receipt::kWhole) {
        return {wants_reply, true,
                arrival.receipt == Receipt::kTooLarge ? Drop::kTooLarge : Drop::kReassemblyFull};
      }
    }
    if (kind == Kind::kBadRequest || kind == Kind::kUnreadable) [[unlikely]]
      return {wants_reply, true, Drop::kBadRequest};
    if (arrival.message.size > service_.max_request) [[unlikely]]
      return {wants_reply, true, Drop::kTooLarge};
    return {.wants_reply = wants_reply, .has_deadline = has_deadline(arrival.message)};
  }

  /// For a message that is no bad request.
  [[nodiscard]] bool has_deadline(const Message& message) const {
    return service_.framing == config::Framing::kMargay &&
           framing::native::has_flag(message.bytes(), framing::native::kHasDeadline);
  }

  /// A connection's client was judged when it connected.
  [[nodiscard]] Verdict judge_streamed(const Message& message, Receipt receipt) const {
    using framing::Kind;
    const Kind kind = framing::classify(service_, message.bytes());
    if (kind == Kind::kNotARequest) return {false, true, Drop::kNotARequest};
    const bool wants_reply = kind == Kind::kRequest || kind == Kind::kBadRequest;
    if (receipt != Receipt::kWhole)
      return {wants_reply, true, receipt == Receipt::kTooLarge ? Drop::kTooLarge : Drop::kBusy};
    return {wants_reply, kind == Kind::kBadRequest || kind == Kind::kUnreadable, Drop::kBadRequest};
  }

 private:
  ClientPolicy policy_;
  const config::Service& service_;
};

}  // namespace margay::nf
