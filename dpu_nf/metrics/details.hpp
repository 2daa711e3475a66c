#pragma once

#include "metrics/catalogue.hpp"

/// Pages that /metrics leaves out, since their series are many or keep changing.
namespace margay::nf {

/// The reading must have its workers.
std::vector<Metric> workers_page(const config::Config& config, const Reading& reading);
std::vector<Metric> senders_page(const config::Config& config, const Reading& reading);

}  // namespace margay::nf
