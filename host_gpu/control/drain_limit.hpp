#pragma once

#include <optional>

#include "base/clock.hpp"
#include "control/messages.hpp"

namespace margay::host {

/// When a draining host gives up on a DPU that stays connected and never says that it has drained. That is
/// only once the DPU cannot be waiting for a reply, which the host's own config does not tell.
class DrainLimit {
 public:
  DrainLimit(const control::Ask& ask, Duration lost_after);

  /// `draining_for` counts from when the DPU was told. `idle_for` is how long no worker has had a batch.
  [[nodiscard]] bool passed(Duration draining_for, Duration idle_for) const;

 private:
  std::optional<Duration> timeout_;  ///< None from a DPU of release 0.1.0.
  Duration slack_;                   ///< The longest that a live DPU takes to hear a message or read a reply.
};

}  // namespace margay::host
