#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "workers/allotment.hpp"
#include "workers/mailbox.hpp"

namespace margay::host {

/// How long to wait for workers to obey an order, and what to do meanwhile. That may end the wait by
/// throwing.
struct Patience {
  /// By default, short enough that a DPU which waits control::kSetupLimit still learns why it was refused.
  Duration limit = std::chrono::seconds{8};
  std::function<void()> meanwhile = [] {};
};

/// Enough for workers to clear as much memory as a machine can have.
inline constexpr Duration kClearLimit = std::chrono::minutes{10};

/// The workers and the region that one DPU may hold. A host has `max_dpus` of them.
struct DpuSlot {
  struct Worker {
    std::string service;
    MailboxWriter mailbox;
    bool used = false;  ///< Its rings may hold some DPU's requests.
  };

  /// Waits until every worker has obeyed its last order. Returns one that has not, or null.
  [[nodiscard]] const Worker* straggler_at(
      Time deadline, const std::function<void()>& meanwhile = [] {}) const;
  /// Only a worker can clear its rings and its own memory, which it does as it starts to serve. This starts a
  /// parked worker with no DPU; park it again once it has obeyed.
  void order_to_clear(std::size_t worker);

  Region region;
  std::vector<Worker> workers;  ///< In the order of the host's offers.
  std::atomic<bool> taken = false;
};

/// A slot while a DPU holds it. Destroy it only when that DPU can no longer reach the region.
class Loan {
 public:
  /// Takes over a slot that is marked as taken and whose workers are parked, and starts the allotted ones.
  Loan(DpuSlot& slot, const Allotment& allotment, const Patience& patience);

  [[nodiscard]] const ring::Layout& layout() const { return layout_; }
  [[nodiscard]] const Region& region() const { return slot_->region; }
  /// Of a worker, in the order of the layout.
  [[nodiscard]] detail::Mailbox& mailbox(std::size_t worker) const {
    return lent_[worker]->mailbox.contents();
  }
  /// Throws if a worker has found the DPU breaking the ring protocol.
  void require_sound() const;

 private:
  struct GiveBack {
    void operator()(DpuSlot* slot) const;
  };

  std::unique_ptr<DpuSlot, GiveBack> slot_;
  std::vector<const DpuSlot::Worker*> lent_;
  ring::Layout layout_;
};

}  // namespace margay::host
