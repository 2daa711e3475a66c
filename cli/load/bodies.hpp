#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "load/plan.hpp"

namespace margay::load {

/// What the requests carry, taken in turn, and what their replies must.
class Bodies {
 public:
  Bodies(const Options& options, const Plan& plan);

  [[nodiscard]] std::size_t count() const { return requests_.size(); }
  [[nodiscard]] std::string_view request(std::uint64_t number) const { return requests_[number % count()]; }

  /// Nothing if replies' bodies are not checked.
  [[nodiscard]] std::optional<std::string_view> expected(std::uint64_t number) const {
    if (echo_) return request(number);
    if (replies_.empty()) return std::nullopt;
    return replies_[number % replies_.size()];
  }

 private:
  std::vector<std::string> requests_;
  std::vector<std::string> replies_;
  bool echo_;
};

}  // namespace margay::load
