#include "workers/dpu_slot.hpp"

#include <set>
#include <thread>

#include "base/errors.hpp"

namespace margay::host {
namespace {

void require_obeyed(const DpuSlot& slot, const Patience& patience) {
  if (const DpuSlot::Worker* slow = slot.straggler_at(Clock::now() + patience.limit, patience.meanwhile)) {
    throw Error{
        "a worker of service {} did not clear its rings in {:g} s; use fewer workers or smaller rings",
        slow->service, seconds(patience.limit)};
  }
}

/// A DPU reaches the whole region, even the rings of workers that it did not ask for.
void clear_spare_rings(DpuSlot& slot, const Allotment& allotment, const Patience& patience) {
  std::set<std::size_t> spare;
  for (std::size_t worker = 0; worker < slot.workers.size(); ++worker) {
    if (slot.workers[worker].used) spare.insert(worker);
  }
  for (const Allotment::Worker& allotted : allotment.workers) spare.erase(allotted.offer);

  for (const std::size_t worker : spare) slot.order_to_clear(worker);
  require_obeyed(slot, patience);
  for (const std::size_t worker : spare) {
    slot.workers[worker].used = false;
    slot.workers[worker].mailbox.order(detail::Order::kPark);
  }
  require_obeyed(slot, patience);
}

}  // namespace

void DpuSlot::order_to_clear(std::size_t worker) {
  std::byte* counters = region.for_workers + counter_bytes(worker);
  workers[worker].mailbox.order_to_serve(counters, counters + ring::kCacheLine, false);
}

const DpuSlot::Worker* DpuSlot::straggler_at(Time deadline, const std::function<void()>& meanwhile) const {
  for (const Worker& worker : workers) {
    while (!worker.mailbox.obeyed()) {
      if (Clock::now() > deadline) return &worker;
      meanwhile();
      std::this_thread::sleep_for(std::chrono::microseconds{100});
    }
  }
  return nullptr;
}

void Loan::GiveBack::operator()(DpuSlot* slot) const {
  for (DpuSlot::Worker& worker : slot->workers) worker.mailbox.order(detail::Order::kPark);
  slot->taken = false;
}

Loan::Loan(DpuSlot& slot, const Allotment& allotment, const Patience& patience)
    : slot_{&slot},
      layout_{.region_bytes = slot.region.bytes,
              .needs_flush = slot.region.needs_flush,
              .links = allotment.links} {
  clear_spare_rings(slot, allotment, patience);
  std::byte* region = slot.region.for_workers;
  const bool has_bell = !allotment.links.empty() && allotment.links.front().bell_at;
  std::byte* bell = has_bell ? region + allotment.links.front().bell_at.value_or(0) : nullptr;
  for (const Allotment::Worker& allotted : allotment.workers) {
    DpuSlot::Worker& worker = slot.workers[allotted.offer];
    worker.mailbox.order_to_serve(region + allotted.published_at, region + allotted.done_at, allotted.by_flow,
                                  allotted.uses_slots, bell);
    worker.used = true;
    lent_.push_back(&worker);
  }
  require_obeyed(slot, patience);
}

void Loan::require_sound() const {
  for (const DpuSlot::Worker* worker : lent_) {
    if (worker->mailbox.violated()) {
      throw Error{"a worker of service {} found a batch that breaks the ring protocol", worker->service};
    }
  }
}

}  // namespace margay::host
