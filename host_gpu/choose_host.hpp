#pragma once

#include "config/config.hpp"

namespace margay::host {

/// Relative paths in `args` start in `folder`, or beside the file if that is empty.
config::Config read_config(const std::string& file, const std::string& folder);

/// The index of the host that `--name` names. With no name, the config must have only one.
std::size_t choose_host(const config::Config& config, const std::string& name);

}  // namespace margay::host
