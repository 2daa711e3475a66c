#pragma once

#include "client/target.hpp"
#include "core/wire.hpp"

/// --deadline and --timing.
namespace margay::client {

/// As typed.
struct ExtraOptions {
  std::optional<std::string> deadline;
  bool timing = false;
};

/// Throws a UsageError if the target cannot take them.
[[nodiscard]] Extras extras_for(const ExtraOptions& options, const Target& target);

/// The part of a round trip that margay-nf did not time.
[[nodiscard]] Duration time_elsewhere(Duration round_trip, const framing::Timing& timing);

/// Three figures and a unit: `87.2 us`, `1.50 ms`.
[[nodiscard]] std::string time_text(Duration time);

}  // namespace margay::client
