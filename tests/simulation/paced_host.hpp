#pragma once

#include <optional>
#include <vector>

#include "support/rig.hpp"

namespace margay::testing {

/// A host's workers, each of which takes simulated time over a batch.
class PacedHost {
 public:
  PacedHost(Rig& rig, std::size_t host) : rig_{rig}, host_{rig.host(host)}, finish_at_(host_.workers()) {}

  void step(Duration a_batch, Duration a_request) {
    for (std::size_t worker = 0; worker < finish_at_.size(); ++worker) {
      if (finish_at_[worker] > rig_.now()) continue;
      if (std::exchange(finish_at_[worker], std::nullopt)) host_.turn(worker);
      if (const auto requests = host_.next_batch(worker)) {
        finish_at_[worker] = rig_.now() + a_batch + *requests * a_request;
        requests_ += *requests;
      }
    }
  }
  /// That it has begun, since the last call.
  unsigned take_count() { return std::exchange(requests_, 0); }

 private:
  Rig& rig_;
  SteppedHost& host_;
  std::vector<std::optional<Time>> finish_at_;
  unsigned requests_ = 0;
};

}  // namespace margay::testing
