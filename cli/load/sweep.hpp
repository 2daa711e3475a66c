#pragma once

#include <optional>
#include <string>
#include <vector>

namespace margay::load {

/// What a plot shows of one rate. Rates are for a second, and times in microseconds.
struct SweepPoint {
  struct Percentile {
    double percent = 0;
    double time = 0;
  };

  [[nodiscard]] bool is_timed() const { return !distribution.empty(); }

  double offered = 0;
  double replies = 0;
  std::optional<double> in_time;
  double share_refused = 0;
  double share_unserved = 0;  ///< The refused are among them.
  double median = 0, p99 = 0, p99_9 = 0;
  std::vector<Percentile> distribution;
  bool target_at_fault = false;
  bool generator_at_fault = false;
};

/// One run of the command.
struct Sweep {
  std::string name;
  std::optional<double> deadline;  ///< Without one, an answer is in time until the timeout.
  std::vector<SweepPoint> points;  ///< By rising rate.
};

/// From the output of --json, of this release or an earlier one. Throws a UsageError if it is not that.
[[nodiscard]] Sweep parse_sweep(const std::string& name, const std::string& json);
[[nodiscard]] Sweep read_sweep(const std::string& file);

}  // namespace margay::load
