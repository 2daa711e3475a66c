#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace margay::top {

struct Counter {
  double total = 0;
  double rate = 0;  ///< A second, over the last interval.
};

/// The values of one interval: for each bound, the rate of those that were no greater.
struct Distribution {
  /// As Prometheus's histogram_quantile finds it. Not a number if there were no values.
  [[nodiscard]] double quantile(double share) const;

  std::map<double, double> at_most;
};

struct Peer {
  bool up = false;
  Counter questions;
  double failure_rate = 0, open = 0;
};

/// One service's work on one host.
struct HostWork {
  /// Not a number if the host finished nothing in the interval.
  [[nodiscard]] double time_per_request() const { return serving.rate / requests.rate; }
  [[nodiscard]] double time_per_batch() const { return serving.rate / batches.rate; }

  Counter requests, batches, serving;
  double in_flight = 0, oldest = 0, overdue_workers = 0;
  bool set_aside = false;
  std::string backend, digest;
};

// In these, release 0.1.0 does not tell what is optional.
struct Service {
  std::string name;
  Counter requests, replies, one_way, batches, batched;
  std::map<std::string, Counter> dropped;
  double queued = 0, workers = 0, workers_up = 0, workers_busy = 0;
  Distribution time_queued, time_at_host;
  std::optional<bool> stalled;
  std::optional<double> heaviest_share;
  std::map<std::string, HostWork> hosts;
  std::map<std::string, Peer> peers;
  std::map<std::string, Counter> counters;  ///< Its kernel's own, and its resets of state, over all hosts.
};

struct Lcore {
  /// Not a number if it did not run in the interval.
  [[nodiscard]] double busy_share() const { return std::min(busy.rate / running.rate, 1.0); }

  std::string name;
  Counter requests, running, busy;
  std::optional<double> longest_pause;
};

struct Link {
  std::string host, kind;
  bool up = false;
  std::optional<Counter> reconnections{};
};

/// A DPU over one interval.
struct Overview {
  std::string version;
  double uptime = 0;
  bool ready = false;
  std::vector<Service> services;
  std::vector<Lcore> lcores;
  std::vector<Link> links;
  std::map<std::string, Counter> lost_frames;
};

/// A value for each recent interval, the newest last. Where there was none, it is not a number.
using History = std::deque<double>;

struct Trends {
  History requests, p99_queued, p99_at_host;
};

/// Turns successive pages of /metrics into rates and their history.
class Watch {
 public:
  /// The first page of a run of margay-nf is measured from its start. Throws Error if it is not margay's.
  void take(std::string_view page);
  /// Notes a scrape that failed. The last overview stays.
  void miss(std::string cause);

  [[nodiscard]] const std::optional<Overview>& overview() const { return overview_; }
  [[nodiscard]] const Trends& trends(const Service& service) const { return trends_.at(service.name); }
  /// Why the last scrape failed, or empty.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }
  [[nodiscard]] unsigned restarts() const { return restarts_; }

 private:
  std::unordered_map<std::string, double> counters_;  ///< By series, as of the last page.
  std::optional<Overview> overview_;
  std::map<std::string, Trends> trends_;
  std::string trouble_;
  unsigned restarts_ = 0;
};

}  // namespace margay::top
