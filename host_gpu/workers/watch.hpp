#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "device/device.hpp"
#include "workers/mailbox.hpp"

namespace margay::host {

/// How often a serving host looks for faults and stuck workers.
inline constexpr Duration kLookInterval = std::chrono::milliseconds{100};

/// Tells from the workers' pulses which are inside a batch, and for how long. It reads only host memory.
class Watch {
 public:
  explicit Watch(Duration stuck_after) : stuck_after_{stuck_after} {}

  void add(std::string service, const MailboxWriter& mailbox);

  /// Throws once calls that span `stuck_after` have all found a worker inside the same batch.
  void require_none_stuck(Time now);
  /// For how long those calls have found every worker without a batch. Any thread may ask.
  [[nodiscard]] Duration idle_for() const { return idle_for_; }
  /// The services that have a worker inside a batch, as a list for a message. Empty if there are none.
  [[nodiscard]] std::string services_inside() const;
  [[nodiscard]] std::string explain(const Fault& fault) const;

 private:
  struct Worker {
    std::string service;
    const MailboxWriter* mailbox;
    std::uint32_t pulse = 0;
    Duration inside_for{};
  };

  Duration stuck_after_;
  Time last_look_;
  std::atomic<Duration> idle_for_ = Duration::zero();
  std::vector<Worker> workers_;
};

}  // namespace margay::host
