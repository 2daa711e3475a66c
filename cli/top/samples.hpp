#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace margay::top {

/// One line of Prometheus's text format. It points into the page.
struct Sample {
  /// The label's value in printable ASCII, so that it is safe to show. Empty if there is none.
  [[nodiscard]] std::string label(std::string_view wanted) const;

  std::string_view series;  ///< The name and the labels, as written.
  std::string_view name;
  std::vector<std::pair<std::string_view, std::string_view>> labels;
  double value = 0;
};

/// The page's samples of margay's metrics. Throws Error if one cannot be read.
std::vector<Sample> parse_samples(std::string_view page);

/// Not a number, unless all the text is one.
double number_in(std::string_view text);

}  // namespace margay::top
