#pragma once

#include <string>

namespace margay::host {

/// The command line of `margay-host check`.
struct CheckOptions {
  std::string config_file;
  std::string host_name;
  std::string folder;
  bool kernels_only = false;
  bool start_workers = false;
  bool json = false;
};

/// Prints what the host would run, or its first mistake. After a mistake it returns false, and the process
/// must end without exit handlers.
bool check_host(const CheckOptions& options);

}  // namespace margay::host
