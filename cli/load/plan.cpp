#include "load/plan.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/errors.hpp"
#include "config/scalars.hpp"

namespace margay::load {
namespace {

constexpr std::size_t kMostRates = 1000;

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;
       text.remove_prefix(at + 1)) {
    parts.push_back(text.substr(0, at));
  }
  parts.push_back(text);
  return parts;
}

double parse_rate(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  const double unit = text.ends_with('M') ? 1e6 : text.ends_with('k') || text.ends_with('K') ? 1e3 : 1;
  const double rate = config::parse_real(text.substr(0, text.size() - (unit > 1 ? 1 : 0))).value_or(0) * unit;
  if (rate < 0.01 || rate > 1e8) {
    throw UsageError{"--rate: {} is not a rate such as 500, 20k or 1.5M, from 0.01 to 100M",
                     config::shown(text)};
  }
  return rate;
}

std::vector<double> parse_rates(std::string_view text) {
  std::vector<double> rates;
  for (const std::string_view item : split(text, ',')) {
    if (item.size() == 3 && item.starts_with('0') && !rates.empty() && config::parse_integer(item)) {
      throw UsageError{"--rate: a comma parts the rates of a sweep, so write 10,000 as 10000 or 10k"};
    }
    const auto parts = split(item, ':');
    const double first = parse_rate(parts[0]);
    if (parts.size() == 1) {
      rates.push_back(first);
    } else if (parts.size() == 3 && parse_rate(parts[1]) >= first) {
      const double step = parse_rate(parts[2]);
      // The allowance keeps the last step that rounding would lose.
      const auto steps = static_cast<std::size_t>((parse_rate(parts[1]) - first) / step + 1e-6);
      for (std::size_t i = 0; i <= std::min(steps, kMostRates); ++i) {
        rates.push_back(first + step * static_cast<double>(i));
      }
    } else {
      throw UsageError{"--rate: {} is not a rising FROM:TO:STEP, such as 10k:50k:10k", config::shown(item)};
    }
    if (rates.size() > kMostRates) throw UsageError{"--rate: a sweep has at most {} rates", kMostRates};
  }
  return rates;
}

std::uint64_t whole_option(std::string_view option, std::string_view text, std::int64_t least,
                           std::int64_t most) {
  const auto number = config::parse_integer(text);
  if (!number || *number < least || *number > most) {
    throw UsageError{"{}: {} is not a whole number from {} to {}", option, config::shown(text), least, most};
  }
  return static_cast<std::uint64_t>(*number);
}

std::uint64_t requests_in(Duration time, double rate) {
  return static_cast<std::uint64_t>(std::llround(seconds(time) * rate));
}

}  // namespace

Plan::Plan(const Options& options)
    : target{client::resolve(options.target)},
      extras{client::extras_for(options.extras, target)},
      rates{parse_rates(options.rates.value_or(""))},
      duration{config::time_option("--duration", options.duration)},
      warm_up{config::time_option("--warm-up", options.warm_up, "0s")},
      poisson{options.arrivals == "poisson"},
      seed{whole_option("--seed", options.seed, 0, std::numeric_limits<std::int64_t>::max())},
      flows{whole_option("--flows", options.flows, 1, 16384)},
      timeout{config::time_option("--timeout", options.timeout)},
      spin{config::time_option("--spin", options.spin, "0s")},
      receive_buffer{size_option("--receive-buffer", options.receive_buffer, 1)} {
  if (options.count) count = whole_option("--count", *options.count, 1, 1'000'000'000'000);
  if (extras.deadline && *extras.deadline > timeout && target.awaits_reply())
    throw UsageError{"--deadline is longer than the wait for a reply; raise --timeout from {}",
                     options.timeout};
  if (!target.awaits_reply() &&
      (options.expect_echo || !options.expected_files.empty() || options.plot_file)) {
    throw UsageError{
        "{}, so there is nothing to expect or to plot",
        target.one_way ? "one-way requests get no replies" : "replies go only to the service's reply_to"};
  }
}

std::uint64_t Plan::warm_up_requests(double rate) const { return requests_in(warm_up, rate); }

std::uint64_t Plan::requests(double rate) const {
  return warm_up_requests(rate) + count.value_or(std::max<std::uint64_t>(requests_in(duration, rate), 1));
}

std::size_t size_option(std::string_view option, std::string_view text, std::int64_t least) {
  const auto size = config::parse_size(text);
  if (!size || *size < least || *size > 1 << 30) {
    throw UsageError{"{}: {} is not a size such as 784 or 4KiB, from {} to 1GiB", option, config::shown(text),
                     least};
  }
  return static_cast<std::size_t>(*size);
}

}  // namespace margay::load
