#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "load/command.hpp"

namespace margay::load {

/// The traffic that the options ask for, checked.
struct Plan {
  explicit Plan(const Options& options);

  [[nodiscard]] std::uint64_t warm_up_requests(double rate) const;
  /// The warm-up included.
  [[nodiscard]] std::uint64_t requests(double rate) const;

  client::Target target;
  client::Extras extras;
  std::vector<double> rates;
  Duration duration;
  std::optional<std::uint64_t> count;
  Duration warm_up;
  bool poisson;
  std::uint64_t seed;
  std::size_t flows;
  Duration timeout;
  Duration spin;
  std::size_t receive_buffer;
};

/// The value of an option that takes a size, from `least` to 1 GiB.
[[nodiscard]] std::size_t size_option(std::string_view option, std::string_view text, std::int64_t least);

}  // namespace margay::load
