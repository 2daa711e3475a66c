#pragma once

#include <map>
#include <mutex>

#include "base/log_limit.hpp"
#include "control/messages.hpp"
#include "metrics/reading.hpp"

namespace margay::nf {

/// What is known of one host's kernels, over all connections to it. Any thread may read it.
class KernelFacts {
 public:
  /// Logs and counts what a connection does to the workers' state.
  void note_connection(const std::string& host, const control::Ask& ask, const control::Grant& grant);
  /// Passes over what the DPU has no such service for, and what could not be a metric.
  void add(const std::vector<control::Count>& counts);

  void note(const std::string& host, const control::ServiceFault& fault);
  void note(const control::Reloads& reloads);
  /// The groups have the host's workers.
  void note_up();
  void note_loss();
  /// Forgets the services that the DPU no longer wants of the host.
  void keep_to(const control::Ask& ask);

  void append_to(Reading& reading, const std::string& host) const;

 private:
  struct OfService {
    std::optional<std::uint64_t> resets;                                    ///< None if it has no state.
    std::map<std::string, std::pair<std::string, std::uint64_t>> counters;  ///< By name, each with its help.
    std::uint64_t faults = 0;
    bool faulted = false;  ///< Since the last grant.
    std::optional<control::Shortfall> shortfall;
    std::string backend, digest;
  };

  void count(const control::Reloads& reloads);
  void note_descriptions(const control::Grant& grant);
  void note_shortfalls(const std::string& host, const control::Grant& grant);

  mutable std::mutex mutex_;
  std::map<std::string, OfService> services_;
  std::optional<control::Reloads> last_reloads_;
  ReloadCounts reloads_;
  bool connected_ = false;
  bool lost_ = false;  ///< Since it was last connected.
  std::uint64_t reconnections_ = 0;
  LogLimit faults_told_{20, std::chrono::seconds{5}};
  LogLimit resets_told_{10, std::chrono::seconds{5}};
};

}  // namespace margay::nf
