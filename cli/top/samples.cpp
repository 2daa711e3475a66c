#include "top/samples.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/errors.hpp"
#include "config/scalars.hpp"

namespace margay::top {
namespace {

/// Takes the text before the first of `stops`, or all of it.
std::string_view take_until(std::string_view& text, std::string_view stops) {
  const std::string_view taken = text.substr(0, text.find_first_of(stops));
  text.remove_prefix(taken.size());
  return taken;
}

bool skip(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<Sample> parse_line(std::string_view line) {
  std::string_view rest = line;
  Sample sample;
  sample.name = take_until(rest, "{ ");
  for (const bool labelled = skip(rest, "{"); labelled && !skip(rest, "}"); skip(rest, ",")) {
    const std::string_view name = take_until(rest, "=");
    if (!skip(rest, "=\"")) return std::nullopt;
    std::size_t end = 0;
    while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2U : 1U;
    if (end >= rest.size()) return std::nullopt;
    sample.labels.emplace_back(name, rest.substr(0, end));
    rest.remove_prefix(end + 1);
  }
  sample.series = line.substr(0, line.size() - rest.size());
  while (skip(rest, " ")) {
  }
  sample.value = number_in(take_until(rest, " \r"));  // A timestamp may follow.
  return sample.value >= 0 && std::isfinite(sample.value) ? std::optional{std::move(sample)} : std::nullopt;
}

}  // namespace

double number_in(std::string_view text) {
  skip(text, "+");
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? value : std::nan("");
}

std::string Sample::label(std::string_view wanted) const {
  const auto found = std::ranges::find(labels, wanted, &decltype(labels)::value_type::first);
  std::string text{found == labels.end() ? "" : found->second};
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
  return text;
}

std::vector<Sample> parse_samples(std::string_view page) {
  std::vector<Sample> samples;
  do {
    const std::string_view line = page.substr(0, page.find('\n'));
    page.remove_prefix(line.size());
    if (!line.starts_with("margay_")) continue;
    std::optional<Sample> sample = parse_line(line);
    if (!sample) throw Error{"cannot read the metric {}", config::shown(line)};
    samples.push_back(std::move(*sample));
  } while (skip(page, "\n"));
  return samples;
}

}  // namespace margay::top
