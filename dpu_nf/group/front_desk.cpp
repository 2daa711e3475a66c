#include "group/front_desk.hpp"

#include "config/fragments.hpp"

namespace margay::nf {
namespace {

using framing::Status;

Status status_of(Drop reason) {
  static_assert(static_cast<int>(Drop::kKernelError) + 1 == static_cast<int>(Status::kKernelError));
  return reason == Drop::kReplyTooLong ? Status::kTooLarge
                                       : static_cast<Status>(static_cast<int>(reason) + 1);
}

}  // namespace

FrontDesk::FrontDesk(const config::Network& network, const config::Service& service, ServiceLedger& ledger,
                     Outbox& outbox)
    : policy_{network},
      service_{service},
      ledger_{ledger},
      outbox_{outbox},
      longest_reply_{config::largest_datagram(network.mtu)},
      requests_(service.backlog) {
  for (Request& request : requests_) unused_.push_back(request);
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

}  // namespace margay::nf
