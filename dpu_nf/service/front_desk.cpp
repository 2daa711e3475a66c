#include "service/front_desk.hpp"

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
                     Tally<Frame>& other_frames, Outbox& outbox)
    : policy_{network},
      service_{service},
      ledger_{ledger},
      other_frames_{other_frames},
      outbox_{outbox},
      longest_reply_{config::largest_datagram(network.mtu)},
      requests_(service.backlog) {
  for (Request& request : requests_) request.next = std::exchange(unused_, &request);
}

bool FrontDesk::vet(Request& request) {
  if (intact(request.datagram, std::exchange(request.header_sum, 0))) return true;
  discard_corrupt(request.origin);
  retire(request);
  return false;
}

std::nullptr_t FrontDesk::turn_away(const Datagram& datagram, bool wants_reply, Drop reason) {
  if (intact(datagram.payload, datagram.header_sum)) {
    refuse(datagram.origin, datagram.payload, wants_reply, reason);
  } else {
    discard_corrupt(datagram.origin);
  }
  return nullptr;
}

/// The ledger is copied only between passes, so no reader sees `requests` go down.
void FrontDesk::discard_corrupt(Origin origin) {
  --ledger_.requests;
  ++other_frames_[Frame::kBadChecksum];
  outbox_.release(origin);
}

void FrontDesk::finish_one_way(Request& request) {
  ++ledger_.one_way;
  outbox_.release(request.origin);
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
    outbox_.release(origin);
  }
}

}  // namespace margay::nf
