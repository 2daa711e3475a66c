#include "control/drain_limit.hpp"

#include <algorithm>

#include "control/session.hpp"

namespace margay::host {
namespace {

/// The most that a config may give as `timeout` or `lost_after`.
constexpr Duration kLongestSetting = std::chrono::hours{1};

Duration setting_of(std::int64_t milliseconds) {
  return std::chrono::milliseconds{std::min(milliseconds, control::whole_milliseconds(kLongestSetting))};
}

}  // namespace

DrainLimit::DrainLimit(const control::Ask& ask, Duration lost_after)
    : slack_{std::max(lost_after, setting_of(ask.lost_after_ms)) + std::chrono::seconds{1}} {
  if (ask.timeout_ms) timeout_ = setting_of(*ask.timeout_ms);
}

bool DrainLimit::passed(Duration draining_for, Duration idle_for) const {
  if (draining_for > timeout_.value_or(kLongestSetting) + slack_) return true;
  // A DPU that still had a request would have given it to a worker by now.
  return !timeout_ && std::min(draining_for, idle_for) > slack_;
}

}  // namespace margay::host
