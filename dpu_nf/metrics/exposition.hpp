#pragma once

#include "metrics/catalogue.hpp"

namespace margay::nf {

inline constexpr const char* kExpositionType = "text/plain; version=0.0.4; charset=utf-8";

/// A counter's or a gauge's line in Prometheus's text format, without its end.
std::string sample_line(std::string_view name, const Labels& labels, double value);

/// A place in the page for /metrics. The page is written a piece at a time, as its reader takes it, since
/// that of 1024 services has 9 MiB.
class PageCursor {
 public:
  /// The next whole lines, until they reach `bytes`; nothing at the end. Give each call the same metrics.
  std::string next(const std::vector<Metric>& metrics, std::size_t bytes);

 private:
  std::size_t metric_ = 0;
  std::size_t series_ = 0;
};

}  // namespace margay::nf
