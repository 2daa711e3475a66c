#pragma once

#include "base/timeout_extension.hpp"
#include "group/listeners.hpp"
#include "host/hosts.hpp"
#include "metrics/reading.hpp"
#include "reload/udp_ports.hpp"

namespace margay::nf {

/// What a network stack has set up. All of it must outlive the supervisor.
struct DataPlane {
  std::vector<GroupCore*> groups;  ///< In the config's order.
  Listeners& listeners;
  UdpPorts& ports;
};

/// A DPU's life apart from its lcores: connect, serve, warn of drops, reload, drain. The steps of a reload
/// are in reload/reload.cpp.
class Supervisor {
 public:
  /// Throws on a key that cannot be read.
  Supervisor(LiveConfig& live, DataPlane plane);

  /// Serves until the first stop signal, then drains until done or until a second. The groups must be polled
  /// until it returns. Returns how long it served since a host first came up.
  Duration run();

  /// Any thread may ask, and no lcore waits for it.
  [[nodiscard]] Reading read(bool with_workers = false) const;

  /// Logs the ledger. The groups must have stopped.
  void log_ledger();

 private:
  void enter(Phase phase);
  /// Returns when a stop signal comes, or at `end`: true for the signal.
  bool serve_until(Time end);
  void drain(bool cut_short) const;
  void warn_of_drops(const Reading& reading);
  /// With its services and hosts numbered as in the config's file.
  [[nodiscard]] Ledger in_file_order(Ledger placed) const;

  void reload();
  // Each is false if a second stop signal has cut the reload short.
  bool apply(const Change& change, Hosts::Plans plans);
  bool see_off(std::span<const std::size_t> services);
  bool wait_in_reload();
  void limit_rate(std::size_t service);

  LiveConfig& live_;
  DataPlane plane_;
  Hosts::Plans first_plans_;
  Hosts hosts_;
  Reading warned_of_;
  const Time began_ = Clock::now();
  std::atomic<Phase> phase_ = Phase::kStarting;
  /// Keeps a reading to one version of the config.
  mutable std::mutex config_mutex_;
  ReloadCounts reloads_;
  unsigned stops_in_reload_ = 0;
  TimeoutExtension extension_;
};

}  // namespace margay::nf
