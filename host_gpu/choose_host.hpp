#pragma once

#include "config/config.hpp"

namespace margay::host {

/// The index of the host that `--name` names. With no name, the config must have only one.
std::size_t choose_host(const config::Config& config, const std::string& name);

}  // namespace margay::host
