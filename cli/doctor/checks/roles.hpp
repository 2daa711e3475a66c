#pragma once

#include "doctor/facts/facts.hpp"
#include "doctor/finding.hpp"

/// Which checks matter to a config. One that rests on a failed check is left out, so each cause shows once.
namespace margay::doctor {

Role examine_dpu(const config::Config& config, const Facts& facts);
Role examine_host(const config::Config& config, std::size_t host_index, const Facts& facts);

}  // namespace margay::doctor
