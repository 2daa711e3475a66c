#include "workers/berth.hpp"

#include <set>
#include <thread>

#include "base/errors.hpp"

namespace margay::host {
namespace {

void require_obeyed(const Berth& berth) {
  if (const Berth::Worker* slow = berth.straggler_at(Clock::now() + std::chrono::seconds{8})) {
    throw Error{"a worker of service {} did not start afresh in time", slow->service};
  }
}

/// A DPU reaches the whole region, even the rings of workers that it did not ask for. Only a worker can
/// clear its rings, which it does as it starts.
void clear_spare_rings(Berth& berth, const Allotment& allotment) {
  std::set<Berth::Worker*> spare;
  for (Berth::Worker& worker : berth.workers) {
    if (worker.used) spare.insert(&worker);
  }
  for (const Allotment::Seat& seat : allotment.seats) spare.erase(&berth.workers[seat.offer]);

  std::byte* counters = berth.region.for_workers;
  for (Berth::Worker* worker : spare) {
    worker->mailbox.order_to_serve(counters, counters + ring::kCacheLine, false);
    counters += counter_bytes(1);
  }
  require_obeyed(berth);
  for (Berth::Worker* worker : spare) {
    worker->used = false;
    worker->mailbox.order(detail::Order::kPark);
  }
  require_obeyed(berth);
}

}  // namespace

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
  clear_spare_rings(berth, allotment);
  std::byte* region = berth.region.for_workers;
  for (const Allotment::Seat& seat : allotment.seats) {
    Berth::Worker& worker = berth.workers[seat.offer];
    worker.mailbox.order_to_serve(region + seat.published_at, region + seat.done_at, seat.by_flow);
    worker.used = true;
    lent_.push_back(&worker);
  }
  require_obeyed(berth);
}

void Loan::require_sound() const {
  for (const Berth::Worker* worker : lent_) {
    if (worker->mailbox.violated()) {
      throw Error{"a worker of service {} found a batch that breaks the ring protocol", worker->service};
    }
  }
}

}  // namespace margay::host
