#pragma once

#include <string>

#include "top/details.hpp"

namespace margay::top {

/// The command line of `margay top`.
struct Options {
  std::string target;
  std::string interval = "1s";
  WantedDetails wanted;
  bool json = false;
};

void run(const Options& options);

}  // namespace margay::top
