#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"

/// margay-nf's command line for a config, quoted for a shell.
namespace margay::check {

std::string shell_word(const std::string& text);

std::string serving_line(const config::Config& config, const std::string& config_file);

/// On net_af_packet and this machine's CPUs. Empty if the config asks more of its port than that driver has.
std::optional<std::string> trial_line(const config::Config& config, const std::string& config_file);

}  // namespace margay::check
