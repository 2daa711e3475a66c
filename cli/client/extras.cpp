#include "client/extras.hpp"

#include "base/errors.hpp"
#include "config/scalars.hpp"

namespace margay::client {

Extras extras_for(const ExtraOptions& options, const Target& target) {
  Extras extras{.deadline = std::nullopt, .timing = options.timing};
  if (options.deadline) {
    extras.deadline =
        std::chrono::floor<framing::Microseconds>(config::time_option("--deadline", *options.deadline));
  }
  if (extras.any() && target.framing != config::Framing::kMargay) {
    throw UsageError{"{} needs the margay framing, and the target has the {} framing",
                     extras.deadline ? "--deadline" : "--timing", name_of(target.framing)};
  }
  if (extras.timing && !target.awaits_reply())
    throw UsageError{"--timing: the times come with a reply, and none is awaited"};
  return extras;
}

Duration time_elsewhere(Duration round_trip, const framing::Timing& timing) {
  // The server rounds its times up to whole microseconds.
  return std::max(round_trip - timing.queued - timing.at_host, Duration::zero());
}

std::string time_text(Duration time) {
  const double microseconds = seconds(time) * 1e6;
  const auto figures = [](double value, const char* unit) {
    return fmt::format("{:.{}f} {}", value, value < 9.995 ? 2 : value < 99.95 ? 1 : 0, unit);
  };
  if (microseconds < 999.5) return figures(microseconds, "us");
  return microseconds < 999'500 ? figures(microseconds / 1e3, "ms") : figures(microseconds / 1e6, "s");
}

}  // namespace margay::client
