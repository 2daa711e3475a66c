#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "backend/backend.hpp"
#include "workers/allotment.hpp"
#include "workers/mailbox.hpp"

namespace margay::host {

/// The workers and the region that one DPU may hold. A host has `max_dpus` of them.
struct Berth {
  struct Worker {
    std::string service;
    MailboxWriter mailbox;
    bool used = false;  ///< Its rings may hold some DPU's requests.
  };

  /// Waits until every worker has obeyed its last order. Returns one that has not, or null.
  [[nodiscard]] const Worker* straggler_at(Time deadline) const;

  Region region;
  std::vector<Worker> workers;  ///< In the order of the host's offers.
  std::atomic<bool> taken = false;
};

/// A berth while a DPU holds it. Destroy it only when that DPU can no longer reach the region.
class Loan {
 public:
  /// Takes over a berth that is marked as taken and whose workers are parked, and starts the allotted ones.
  Loan(Berth& berth, const Allotment& allotment);

  [[nodiscard]] const ring::Layout& layout() const { return layout_; }
  [[nodiscard]] const Region& region() const { return berth_->region; }
  /// Throws if a worker has found the DPU breaking the ring protocol.
  void require_sound() const;

 private:
  struct GiveBack {
    void operator()(Berth* berth) const;
  };

  std::unique_ptr<Berth, GiveBack> berth_;
  std::vector<const Berth::Worker*> lent_;
  ring::Layout layout_;
};

}  // namespace margay::host
