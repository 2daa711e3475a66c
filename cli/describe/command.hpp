#pragma once

#include "client/target.hpp"

namespace margay::describe {

struct Options {
  client::TargetOptions target;
  std::string timeout = "6s";
  bool json = false;
};

void run(const Options& options);

}  // namespace margay::describe
