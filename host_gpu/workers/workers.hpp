#pragma once

#include <deque>

#include "workers/dpu_slot.hpp"
#include "workers/services.hpp"
#include "workers/watch.hpp"

namespace margay::host {

/// Lets whoever makes the workers follow their start. Either may end it by throwing.
struct StartHooks {
  OnSetUp on_set_up = [](const config::Service&) {};
  /// Every service has been set up, and nothing runs yet.
  std::function<void(const Services&)> before_launch = [](const Services&) {};
};

/// All of a host's workers. They start parked when this is made, and are told to exit when it is destroyed.
/// One that does not exit keeps its code and memory, and the process must then end without exit handlers.
class Workers {
 public:
  Workers(const config::Config& config, std::size_t host_index, std::unique_ptr<Device> device,
          const StartHooks& hooks = {});
  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;
  ~Workers() { stop_or_abandon(); }

  /// Any thread may call it. Every loan must end before the workers do.
  Loan lend(const control::Ask& ask, const Patience& patience = {});
  /// Their growth since the host started, always in the same order, or none after a fault. Any thread may
  /// ask.
  [[nodiscard]] std::vector<control::Count> read_counters() const;
  /// Throws if the workers can no longer run.
  void require_running();
  /// Call it every kLookInterval. Gives every fault so far, and each service that is stuck in one batch.
  std::vector<Finding> look(Time now);
  /// As in Device.
  Time tend(Time now) { return device_->tend(now); }
  /// For how long the calls of `look` have found every worker without a batch. Any thread may ask.
  [[nodiscard]] Duration idle_for() const { return watch_.idle_for(); }
  /// Waits a few seconds for the workers to exit, and throws if one does not.
  void stop();

  [[nodiscard]] std::size_t size() const { return slots_.size() * slots_.front().workers.size(); }
  [[nodiscard]] const std::vector<control::Described>& descriptions() const { return descriptions_; }
  [[nodiscard]] const std::vector<Offer>& offers() const { return offers_; }
  [[nodiscard]] bool has_counters() const { return !counters_.empty(); }
  [[nodiscard]] bool on_gpu() const { return device_->on_gpu(); }
  /// Those of each DPU's workers in turn, in the order of the offers.
  [[nodiscard]] const Region& mailboxes() const { return mailboxes_; }
  [[nodiscard]] const Region& first_region() const { return slots_.front().region; }

 private:
  void add_slot(const config::Config& config);
  void await_start(const Patience& patience);
  void touch_memory();
  void order_all(detail::Order order);
  bool exit_within(Duration limit);
  void stop_or_abandon() noexcept;

  config::LinkKind link_;
  Watch watch_;
  std::vector<Offer> offers_;
  std::vector<control::Described> descriptions_;
  std::map<std::string, KernelCounters> counters_;  ///< By service.
  std::unique_ptr<Device> device_;
  Region mailboxes_;
  std::deque<DpuSlot> slots_;
  std::unique_ptr<Services> services_;
};

}  // namespace margay::host
