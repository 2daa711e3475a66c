#pragma once

#include <algorithm>

#include "base/clock.hpp"

namespace margay::nf {

/// What a worker is expected to take over a batch: a time for one request, and a time for each further one.
/// The second is nearly the first on a CPU, and nearly nothing on a GPU. The line always passes through the
/// latest batch.
class BatchTimes {
 public:
  void note(unsigned requests, Duration time) {
    if (time <= Duration::zero()) return;  // It was collected together with the batch before it.
    if (requests == 1) {
      lone_ = time;
      // It shrinks until a larger batch is tried again, or one slow batch would rule them out for good.
      tried_took_ = std::min(tried_took_, time * tried_) * 127 / 128;
    } else {
      lone_ = is_known() ? std::min(lone_, time) : time / requests;
      tried_ = requests;
      tried_took_ = time;
    }
    further_ = std::max(tried_took_ - lone_, Duration::zero()) / std::max(tried_ - 1, 1U);
  }

  [[nodiscard]] bool is_known() const { return lone_ > Duration::zero(); }

  /// For `requests` in so many `batches`.
  [[nodiscard]] Duration of(unsigned requests, unsigned batches = 1) const {
    return lone_ * batches + further_ * (std::max(requests, batches) - batches);
  }

  /// The largest batch, up to `most`, that suits such a deadline. It may take half of that, so that a GPU
  /// still gets large ones, or a little longer than one request does.
  [[nodiscard]] unsigned largest_for(Duration deadline, unsigned most) const {
    const Duration budget = std::max(deadline / 2, lone_ + (deadline - lone_) / 4);
    if (lone_ * most <= budget && further_ <= lone_) return most;
    const Duration::rep by_line = 1 + (budget - lone_) / std::max(further_, Duration{1});
    // Far beyond the batches that it was drawn through, the line is not to be trusted.
    const Duration::rep trusted = std::max(Duration::rep{4} * tried_, budget / std::max(lone_, Duration{1}));
    return static_cast<unsigned>(std::clamp<Duration::rep>(std::min(by_line, trusted), 1, most));
  }

 private:
  Duration lone_{};
  Duration further_{};
  unsigned tried_ = 1;  ///< The size of the last batch that had several.
  Duration tried_took_{};
};

}  // namespace margay::nf
