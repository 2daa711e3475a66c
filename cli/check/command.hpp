#pragma once

#include <string>
#include <vector>

namespace margay::check {

/// The command line of `margay check`.
struct Options {
  std::string config_file;
  std::vector<std::string> args;
  bool file_only = false;
  std::string margay_host;
};

/// Prints what the config amounts to, or throws its first mistake.
void run(const Options& options);

}  // namespace margay::check
