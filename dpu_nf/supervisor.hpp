#pragma once

#include <functional>

#include "host/host_keeper.hpp"
#include "metrics/reading.hpp"

namespace margay::nf {

/// A DPU's life apart from its lcores: connect, serve, warn of drops, drain.
class Supervisor {
 public:
  /// Waits for up to the given time, and says whether a request to stop came.
  using WaitForStop = std::function<bool(Duration)>;
  /// Any thread may call it.
  using ReadPort = std::function<PortCounters()>;

  /// `groups` is in the config's order. Throws on a key that cannot be read.
  Supervisor(const config::Config& config, std::vector<GroupCore*> groups, ReadPort read_port = {});

  /// Serves until the first request to stop, then drains until done or until a second. The groups must
  /// be polled until it returns. Returns how long it served since a host first came up.
  Duration run(const WaitForStop& wait_for_stop);

  /// Any thread may ask, and no lcore waits for it.
  [[nodiscard]] Reading read() const;

  /// Logs the ledger. The groups must have stopped.
  void log_ledger();

 private:
  class Keepers;

  void enter(Phase phase);
  void drain(const WaitForStop& wait_for_stop) const;
  void warn_of_drops(const Reading& reading);

  const config::Config& config_;
  std::vector<GroupCore*> groups_;
  ReadPort read_port_;
  std::vector<HostPlan> plans_;
  Ledger warned_of_;
  std::uint64_t missed_ = 0;
  const Time began_ = Clock::now();
  std::atomic<Phase> phase_ = Phase::kStarting;
  mutable std::mutex keepers_mutex_;
  const Keepers* keepers_ = nullptr;  ///< Set while `run` has them.
};

}  // namespace margay::nf
