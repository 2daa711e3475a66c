#pragma once

#include <span>
#include <vector>

#include "service/worker_selector.hpp"

namespace margay::nf {

/// Measures how quickly each host serves one service, and gives a slow one less.
///
/// A host is set aside while it takes several times as long as the quickest. It then gets a lone request now
/// and then, as a probe, so seldom that a 99th percentile does not show it.
class HostPaces {
 public:
  /// How hard pressed the service is.
  struct Pressure {
    Duration longest_queued{};
    bool is_overloaded = false;
    Duration timeout{};
  };

  /// Call it about once a millisecond, once `hosts` are up to date.
  void review(WorkerSelector& workers, std::span<HostLoad> hosts, const Pressure& pressure, Time now);
  /// For an entry of `hosts` that now stands for another host, or for a new connection.
  void forget(std::size_t share) {
    if (share < hosts_.size()) hosts_[share].times.reset();
  }

 private:
  /// A GPU takes about as long over any batch, and a CPU over any request. So a host is slower only if it is
  /// by both.
  struct Times {
    [[nodiscard]] bool exceed(const Times& other, int quarters, Duration margin) const {
      return batch * 4 > other.batch * quarters + margin * 4 && request * 4 > other.request * quarters;
    }

    Duration batch{};
    Duration request{};
  };
  struct Host {
    std::optional<Times> times;
    Times last_sample;
    HostLoad seen;  ///< At the last review.
    Time probed_at;
    std::uint64_t requests_at_probe = 0;  ///< Of all hosts.
    Pace pace = Pace::kQuick;
    bool usable = false;
    Worker* idle = nullptr;  ///< One of its workers, which could take a probe.
    bool awaits_probe = false;
  };

  static void measure(Host& host, const HostLoad& load);
  [[nodiscard]] static std::optional<Times> times_of(const Host& host, const HostLoad& load, Time now);
  void survey(WorkerSelector& workers);
  static void probe_if_due(WorkerSelector& workers, Host& host, std::uint64_t all_requests, Time now);

  std::vector<Host> hosts_;
};

}  // namespace margay::nf
