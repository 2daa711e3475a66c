#pragma once

#include <string>

namespace margay::top {

/// The command line of `margay top`.
struct Options {
  std::string target;
  std::string interval = "1s";
};

void run(const Options& options);

}  // namespace margay::top
