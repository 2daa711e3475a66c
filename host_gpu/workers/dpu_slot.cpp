#include "workers/dpu_slot.hpp"

#include <set>
#include <thread>

#include "base/errors.hpp"

namespace margay::host {
namespace {

void require_obeyed(const DpuSlot& slot) {
  if (const DpuSlot::Worker* slow = slot.straggler_at(Clock::now() + std::chrono::seconds{8})) {
    throw Error{"a worker of service {} did not start afresh in time", slow->service};
  }
}

/// A DPU reaches the whole region, even the rings of workers that it did not ask for. Only a worker can
/// clear its rings, which it does as it starts.
void clear_spare_rings(DpuSlot& slot, const Allotment& allotment) {
  std::set<DpuSlot::Worker*> spare;
  for (DpuSlot::Worker& worker : slot.workers) {
    if (worker.used) spare.insert(&worker);
  }
  for (const Allotment::Worker& allotted : allotment.workers) spare.erase(&slot.workers[allotted.offer]);

  std::byte* counters = slot.region.for_workers;
  for (DpuSlot::Worker* worker : spare) {
    worker->mailbox.order_to_serve(counters, counters + ring::kCacheLine, false);
    counters += counter_bytes(1);
  }
  require_obeyed(slot);
  for (DpuSlot::Worker* worker : spare) {
    worker->used = false;
    worker->mailbox.order(detail::Order::kPark);
  }
  require_obeyed(slot);
}

}  // namespace

const DpuSlot::Worker* DpuSlot::straggler_at(Time deadline) const {
  for (const Worker& worker : workers) {
    while (!worker.mailbox.obeyed()) {
      if (Clock::now() > deadline) return &worker;
      std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }
  return nullptr;
}

void Loan::GiveBack::operator()(DpuSlot* slot) const {
  for (DpuSlot::Worker& worker : slot->workers) worker.mailbox.order(detail::Order::kPark);
  slot->taken = false;
}

Loan::Loan(DpuSlot& slot, const Allotment& allotment)
    : slot_{&slot},
      layout_{.region_bytes = slot.region.bytes,
              .needs_flush = slot.region.needs_flush,
              .links = allotment.links} {
  clear_spare_rings(slot, allotment);
  std::byte* region = slot.region.for_workers;
  for (const Allotment::Worker& allotted : allotment.workers) {
    DpuSlot::Worker& worker = slot.workers[allotted.offer];
    worker.mailbox.order_to_serve(region + allotted.published_at, region + allotted.done_at,
                                  allotted.by_flow);
    worker.used = true;
    lent_.push_back(&worker);
  }
  require_obeyed(slot);
}

void Loan::require_sound() const {
  for (const DpuSlot::Worker* worker : lent_) {
    if (worker->mailbox.violated()) {
      throw Error{"a worker of service {} found a batch that breaks the ring protocol", worker->service};
    }
  }
}

}  // namespace margay::host
