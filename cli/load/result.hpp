#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "framing/framing.hpp"
#include "load/histogram.hpp"

namespace margay::load {

/// What came of one rate. sent = ok + late + wrong + failed + lost + one_way + pending.
struct Result {
  double rate = 0;

  std::uint64_t sent = 0;
  std::uint64_t ok = 0;
  std::uint64_t late = 0;  ///< Right, but after the timeout.
  std::uint64_t wrong = 0;
  std::map<framing::Status, std::uint64_t> failures;
  std::uint64_t lost = 0;
  std::uint64_t one_way = 0;
  std::uint64_t pending = 0;

  std::uint64_t past_deadline = 0;  ///< Those of `ok` whose latency was over --deadline.

  // Messages that ended no request.
  std::uint64_t duplicates = 0;
  std::uint64_t strays = 0;

  Histogram latency;                     ///< From when a request was due to its right reply.
  Histogram send_lag;                    ///< From when it was due to when it was sent.
  Histogram queued, at_host, elsewhere;  ///< The parts of the latency, with --timing.
  Duration sending{};                    ///< From the start to the last request.
  Duration elapsed{};                    ///< From the start to the last request or right reply.

  std::uint64_t unsent = 0;  ///< Given up by a generator that is far behind, or has no connection left.
  std::uint64_t socket_drops = 0;
  int socket_error = 0;                  ///< The latest errno.
  bool sockets_filled = false;           ///< With requests that the network had not taken.
  std::uint64_t failed_connections = 0;  ///< Those that could not be made, or ended early.
  std::string connection_error;          ///< Why the first did.
  bool interrupted = false;

  [[nodiscard]] std::uint64_t failed() const {
    std::uint64_t total = 0;
    for (const auto& failure : failures) total += failure.second;
    return total;
  }

  [[nodiscard]] double sent_rate() const { return per_second(sent, sending); }
  [[nodiscard]] double reply_rate() const { return per_second(ok + late, elapsed); }
  [[nodiscard]] std::uint64_t in_time() const { return ok - past_deadline; }
  [[nodiscard]] double in_time_rate() const { return per_second(in_time(), elapsed); }

  /// By the median, which a hiccup does not move, and which soon grows if the rate is out of reach.
  [[nodiscard]] bool kept_rate() const {
    return unsent == 0 && send_lag.percentile(50) <= std::chrono::milliseconds{10};
  }

  [[nodiscard]] bool generator_at_fault() const { return !kept_rate() || socket_drops > 0; }

  [[nodiscard]] bool target_at_fault() const {
    return late + past_deadline + wrong + failed() + duplicates + strays + failed_connections > 0 ||
           lost > socket_drops || socket_error != 0;
  }

 private:
  static double per_second(std::uint64_t count, Duration time) {
    return time > Duration::zero() ? static_cast<double>(count) / seconds(time) : 0;
  }
};

}  // namespace margay::load
