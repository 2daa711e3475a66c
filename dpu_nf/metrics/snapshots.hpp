#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "metrics/catalogue.hpp"

namespace margay::nf {

/// The values of one moment, which a scrape holds until its client has read the whole page.
struct Snapshot {
  std::optional<std::vector<Metric>> metrics;  ///< None once they have been taken away from its scrapes.
  Time taken;
  Time last_read;
};

/// Bounds the memory of scrapes that are under way, however many there are and however slowly they read.
class Snapshots {
 public:
  static constexpr std::size_t kMostHeld = 4;
  static constexpr Duration kAbandonedAfter = std::chrono::seconds{1};
  static constexpr Duration kOldestShared = std::chrono::seconds{10};

  /// Usually a new one, of what `take` returns. At the limit it replaces one that nobody seems to be reading,
  /// or else shares the newest.
  std::shared_ptr<Snapshot> for_new_scrape(Time now, const auto& take) {
    std::erase_if(held_, [](const std::weak_ptr<Snapshot>& each) { return each.expired(); });
    if (held_.size() == kMostHeld) {
      const auto quietest = std::ranges::min_element(
          held_, {}, [](const std::weak_ptr<Snapshot>& each) { return each.lock()->last_read; });
      std::shared_ptr<Snapshot> newest = held_.back().lock();
      if (now - quietest->lock()->last_read < kAbandonedAfter && now - newest->taken < kOldestShared) {
        return newest;
      }
      quietest->lock()->metrics.reset();
      held_.erase(quietest);
    }
    auto fresh = std::make_shared<Snapshot>(Snapshot{take(), now, now});
    held_.emplace_back(fresh);
    return fresh;
  }

 private:
  std::vector<std::weak_ptr<Snapshot>> held_;  ///< The oldest first.
};

}  // namespace margay::nf
