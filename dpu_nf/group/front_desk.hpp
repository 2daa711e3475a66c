#pragma once

#include <vector>

#include "group/request.hpp"

namespace margay::nf {

/// What a pass leaves for the port. Its vectors are reserved at start and never grow.
struct Outbox {
  std::vector<Reply> replies;
  std::vector<Origin> releases;
};

/// The clients' side of one service in one group. Every datagram comes in through `admit`, and every
/// request leaves through `answer`, `finish_one_way` or `drop`, so the ledger is kept here alone.
class FrontDesk {
 public:
  FrontDesk(const config::Network& network, const config::Service& service, ServiceLedger& ledger,
            Outbox& outbox);

  /// The request that the datagram makes, or null if it has been refused.
  Request* admit(const Datagram& datagram, Time now);

  void answer(Request& request, std::span<const std::byte> body);
  void finish_one_way(Request& request);
  void drop(Request& request, Drop reason);

  [[nodiscard]] std::span<const std::byte> body_of(const Request& request) const {
    return request.datagram.subspan(service_.header_bytes);
  }

 private:
  void refuse(Origin origin, std::span<const std::byte> datagram, bool wants_reply, Drop reason);
  void post_reply(Origin origin, std::span<const std::byte> datagram, framing::Status status,
                  std::span<const std::byte> body);
  void retire(Request& request);

  const config::Network& network_;
  const config::Service& service_;
  ServiceLedger& ledger_;
  Outbox& outbox_;
  std::size_t longest_reply_;
  std::vector<Request> requests_;  ///< The service's backlog, and so its quota of the port's packets.
  RequestList unused_;
};

}  // namespace margay::nf
