#include "workers/berth.hpp"

#include <thread>

#include "base/errors.hpp"

namespace margay::host {

const Berth::Worker* Berth::straggler_at(Time deadline) const {
  for (const Worker& worker : workers) {
    while (!worker.mailbox.obeyed()) {
      if (Clock::now() > deadline) return &worker;
      std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }
  return nullptr;
}

void Loan::GiveBack::operator()(Berth* berth) const {
  for (Berth::Worker& worker : berth->workers) worker.mailbox.order(detail::Order::kPark);
  berth->taken = false;
}

Loan::Loan(Berth& berth, const Allotment& allotment)
    : berth_{&berth},
      layout_{.region_bytes = berth.region.bytes,
              .needs_flush = berth.region.needs_flush,
              .links = allotment.links} {
  std::byte* region = berth.region.for_workers;
  for (const Allotment::Seat& seat : allotment.seats) {
    Berth::Worker& worker = berth.workers[seat.offer];
    worker.mailbox.order_to_serve(region + seat.published_at, region + seat.done_at, seat.by_flow);
    lent_.push_back(&worker);
  }
  if (const Berth::Worker* slow = berth.straggler_at(Clock::now() + std::chrono::seconds{8})) {
    throw Error{"a worker of service {} did not start afresh in time", slow->service};
  }
}

void Loan::require_sound() const {
  for (const Berth::Worker* worker : lent_) {
    if (worker->mailbox.violated()) {
      throw Error{"a worker of service {} found a batch that breaks the ring protocol", worker->service};
    }
  }
}

}  // namespace margay::host
