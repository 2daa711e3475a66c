#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "base/clock.hpp"
#include "base/ip.hpp"

/// The parts of a ledger that say where a fault lies: with which host, worker or sender.
namespace margay::nf {

/// One service's work on one host.
struct HostLoad {
  std::uint32_t host = 0;     ///< Its index in the config.
  std::uint32_t workers = 0;  ///< With none, the entry is unused.
  std::uint64_t batches = 0;
  std::uint64_t requests = 0;
  Duration serving{};  ///< Each batch counts from when it was first in line at its worker.
  Time finished_at{};  ///< Of the latest.
  std::uint64_t in_flight = 0;
  Duration oldest{};  ///< How long ago the oldest batch that it holds was staged.
  std::uint32_t overdue_workers = 0;
  bool set_aside = false;
};

inline void merge(std::vector<HostLoad>& hosts, const std::vector<HostLoad>& others) {
  for (const HostLoad& other : others) {
    if (other.workers == 0) continue;
    auto host = std::ranges::find(hosts, other.host, &HostLoad::host);
    if (host == hosts.end()) host = hosts.insert(host, {.host = other.host});
    host->workers += other.workers;
    host->batches += other.batches;
    host->requests += other.requests;
    host->serving += other.serving;
    host->finished_at = std::max(host->finished_at, other.finished_at);
    host->in_flight += other.in_flight;
    host->oldest = std::max(host->oldest, other.oldest);
    host->overdue_workers += other.overdue_workers;
    host->set_aside |= other.set_aside;
  }
}

/// The addresses that have lately sent most to a service, estimated from a sample.
struct HeavySenders {
  struct Sender {
    IpAddress address;
    double per_second = 0;  ///< Zero in an unused entry.
  };
  static constexpr std::size_t kMost = 5;

  void add(const HeavySenders& other) {
    all_per_second += other.all_per_second;
    for (const Sender& sender : other.heaviest) {
      if (const auto known = std::ranges::find(heaviest, sender.address, &Sender::address);
          known != heaviest.end()) {
        known->per_second += sender.per_second;
      } else if (sender.per_second > heaviest.back().per_second) {
        heaviest.back() = sender;
      }
      std::ranges::sort(heaviest, std::greater{}, &Sender::per_second);
    }
  }
  [[nodiscard]] double share_of_heaviest() const {
    return all_per_second > 0 ? heaviest.front().per_second / all_per_second : 0;
  }

  std::array<Sender, kMost> heaviest{};
  double all_per_second = 0;
};

/// A recent sender of something that was dropped.
struct Witness {
  void add(const Witness& other) {
    if (other.at > at) *this = other;
  }

  IpEndpoint sender;
  std::uint16_t to_port = 0;  ///< Only where that is why.
  Time at = Time::min();      ///< Of the drop. So it stays until there has been one.
};

/// One worker, as its group last saw it.
struct WorkerReport {
  enum class State : std::uint8_t { kIdle, kBusy, kOverdue, kSetAside, kPaused, kDown };

  std::uint32_t service = 0;  ///< Its index in the config, as is `host`.
  std::uint32_t host = 0;
  std::uint32_t number = 0;  ///< Among its service's in the group.
  State state = State::kDown;
  std::uint32_t in_flight = 0;
  Duration oldest{};
  std::uint64_t requests = 0;
  Duration serving{};
};

}  // namespace margay::nf
