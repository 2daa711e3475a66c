#pragma once

#include <string>
#include <vector>

#include "config/config.hpp"

namespace margay::serve {

/// "host local: 1 worker, using the cpu backend", given the host's own words for its backend.
std::string host_line(const config::Config& config, const std::string& host, const std::string& backend);

/// Where each service is, and a command that calls it. `file` is the user's config, if there is one.
std::string service_lines(const config::Config& config, const std::string& file);

}  // namespace margay::serve
