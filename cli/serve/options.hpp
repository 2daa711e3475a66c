#pragma once

#include <optional>
#include <string>
#include <vector>

namespace margay::serve {

/// The command line of `margay serve`. Values stay text, and the config's reader judges them.
struct Options {
  std::string target;
  std::vector<std::string> listen;
  std::optional<std::string> framing;
  std::optional<std::string> max_request;
  std::vector<std::string> args;
  std::optional<std::string> backend;
  std::optional<std::string> workers;
  std::optional<std::string> metrics;
  bool print_config = false;
  bool verbose = false;
  std::vector<std::string> eal_arguments;
};

}  // namespace margay::serve
