#pragma once

#include <string>

namespace margay::check {

/// The command line of `margay check`.
struct Options {
  std::string config_file;
  bool file_only = false;
  std::string margay_host;
};

/// Prints what the config amounts to, or throws its first mistake.
void run(const Options& options);

}  // namespace margay::check
