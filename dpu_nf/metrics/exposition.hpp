#pragma once

#include "metrics/catalogue.hpp"

namespace margay::nf {

inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

/// A counter's or a gauge's line in Prometheus's text format, without its end.
std::string sample_line(std::string_view name, const Labels& labels, double value);

/// The page for /metrics.
std::string exposition(const std::vector<Metric>& metrics);

}  // namespace margay::nf
