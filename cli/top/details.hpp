#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// What /workers and /senders say.
namespace margay::top {

struct WantedDetails {
  bool operator==(const WantedDetails&) const = default;

  bool workers = false;
  bool senders = false;
};

struct Worker {
  /// Since it started. Not a number if it has finished nothing.
  [[nodiscard]] double time_per_request() const { return serving / requests; }

  std::string service, host, queue, number, state;
  double in_flight = 0, oldest = 0, requests = 0, serving = 0;
};

struct Sender {
  std::string service, address;
  double rate = 0, share = 0;
};

/// A list is absent if it was not wanted, or could not be had.
struct Details {
  std::optional<std::vector<Worker>> workers;
  std::optional<std::vector<Sender>> senders;
  std::vector<std::string> troubles;  ///< Why it could not.
};

/// Those that have held a request longest come first. Throws Error if the page cannot be read.
std::vector<Worker> parse_workers(std::string_view page);
/// The heaviest come first.
std::vector<Sender> parse_senders(std::string_view page);

}  // namespace margay::top
