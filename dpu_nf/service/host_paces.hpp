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
    if (share < hosts_.size()) hosts_[share].forget();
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
    void forget() {
      times.reset();
      has_two_samples = false;
    }
    /// One worker that is silent may have a bad request, while the others are sound.
    [[nodiscard]] bool is_silent() const { return silent_workers > (idle == nullptr ? 0 : 1); }

    std::optional<Times> times;
    bool has_two_samples = false;
    Times last_sample;
    HostLoad seen;  ///< At the last review.
    Time probed_at;
    std::uint64_t requests_at_probe = 0;  ///< Of all hosts.
    Pace pace = Pace::kQuick;
    bool usable = false;
    Worker* idle = nullptr;  ///< One of its workers, which could take a probe.
    bool awaits_probe = false;
    /// Those whose batches have begun since the host last finished any, and what the first has taken so far.
    unsigned silent_workers = 0;
    Times silence;
  };

  static void measure(Host& host, const HostLoad& load);
  [[nodiscard]] static Times times_of(const Host& host);
  [[nodiscard]] static Pace pace_of(const Host& host, const Times& quickest, const Pressure& pressure);
  void survey(WorkerSelector& workers, std::span<const HostLoad> loads, Time now);
  static void probe_if_due(WorkerSelector& workers, Host& host, std::uint64_t all_requests, bool is_urgent,
                           Time now);

  std::vector<Host> hosts_;
};

}  // namespace margay::nf
