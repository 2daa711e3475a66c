#pragma once

#include <optional>
#include <string>

#include "client/extras.hpp"

namespace margay::call {

struct Options {
  client::TargetOptions target;
  client::ExtraOptions extras;
  std::optional<std::string> body;
  std::optional<std::string> file;
  std::string timeout = "6s";  ///< Past a service's default, so that its own `timed_out` arrives.
  bool hex = false;
  bool tensors = false;
  std::optional<std::string> output;
};

/// Throws unless the request succeeds.
void run(const Options& typed);

}  // namespace margay::call
