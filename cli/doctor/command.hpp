#pragma once

#include <optional>
#include <string>

namespace margay::doctor {

/// The command line of `margay doctor`.
struct Options {
  std::string config_file;
  bool dpu = false;
  std::optional<std::string> host;  ///< Empty means every host.
  bool json = false;
  std::string margay_host;
  std::string probe_timeout = "30s";
  std::string root = "/";
};

/// Prints the findings. False if a check failed.
bool run(const Options& options);

}  // namespace margay::doctor
