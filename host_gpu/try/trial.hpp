#pragma once

#include <span>
#include <vector>

#include "workers/workers.hpp"

namespace margay::host {

/// One worker of a config's only service, fed through its rings by this thread in place of a DPU.
class Trial {
 public:
  struct Answer {
    ring::Outcome outcome;
    std::vector<std::byte> reply;
    std::string error_cause;  ///< For a kernel error.
  };

  explicit Trial(const config::Config& config);

  /// Runs a batch of one. All calls are of one flow.
  Answer call(std::span<const std::byte> body);
  void stop() { workers_.stop(); }

 private:
  [[nodiscard]] std::string error_cause(std::uint32_t room_bytes) const;

  const config::Service& service_;
  Workers workers_;
  Loan loan_;
  std::uint32_t count_;
  std::uint32_t request_at_ = 0;
  std::uint32_t reply_at_ = 0;
};

}  // namespace margay::host
