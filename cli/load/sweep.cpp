#include "load/sweep.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "client/io.hpp"

namespace margay::load {
namespace {

using Saved = nlohmann::json;

double figure(const Saved& value, double most = 1e15) {
  const auto number = value.get<double>();
  if (number < 0 || number > most) throw Error{"{:g} is out of range", number};
  return number;
}

void read_latency(const Saved& run, SweepPoint& point) {
  const Saved& latency = run.at("latency_us");
  if (latency.is_null()) return;
  point.median = figure(latency.at("p50"));
  point.p99 = figure(latency.at("p99"));
  point.p99_9 = figure(latency.at("p99.9"));
  if (const auto pairs = run.find("latency_distribution_us"); pairs != run.end()) {
    for (const Saved& pair : *pairs)
      point.distribution.push_back({figure(pair.at(0), 99.9999), figure(pair.at(1))});
  } else {  // Release 0.1.0 saved only these.
    point.distribution = {{0, figure(latency.at("min"))},
                          {50, point.median},
                          {90, figure(latency.at("p90"))},
                          {99, point.p99},
                          {99.9, point.p99_9}};
  }
}

SweepPoint point_of(const Saved& run) {
  const auto count = [&](const char* key) { return figure(run.at(key)); };
  const auto is_given = [&](const char* key) { return run.contains(key) && !run.at(key).is_null(); };
  const auto failed_as = [&](const char* reason) {
    return run.at("failed").contains(reason) ? figure(run.at("failed").at(reason)) : 0;
  };
  SweepPoint point;
  point.offered = count("rate");
  point.replies = count("reply_rate");
  if (is_given("in_time_rate")) point.in_time = count("in_time_rate");
  const double ended = count("sent") - count("pending") - count("one_way");
  const double unserved = ended - count(is_given("in_time") ? "in_time" : "ok");
  point.share_refused =
      (failed_as("busy") + failed_as("no_host") + failed_as("deadline_passed")) / std::max(ended, 1.0);
  point.share_unserved = unserved / std::max(ended, 1.0);
  point.target_at_fault = unserved > std::min(count("lost"), count("socket_drops")) ||
                          count("duplicates") + count("strays") > 0 || is_given("socket_error");
  point.generator_at_fault = !run.at("kept_rate").get<bool>() || count("socket_drops") > 0;
  read_latency(run, point);
  return point;
}

}  // namespace

Sweep parse_sweep(const std::string& name, const std::string& json) {
  Sweep sweep{name, {}, {}};
  try {
    const Saved report = Saved::parse(json);
    for (const Saved& run : report.at("runs")) sweep.points.push_back(point_of(run));
    if (const auto deadline = report.find("deadline_us"); deadline != report.end() && !deadline->is_null())
      sweep.deadline = figure(*deadline);
    if (sweep.points.empty()) throw Error{"it has no runs"};
  } catch (const std::exception& error) {
    throw UsageError{"--compare: {} is not the output of `margay load --json`: {}", in_quotes(name),
                     in_quotes(error.what())};
  }
  std::ranges::stable_sort(sweep.points, {}, &SweepPoint::offered);
  return sweep;
}

Sweep read_sweep(const std::string& file) {
  constexpr std::size_t kMostMib = 16;  // The longest sweep makes about 4.
  const std::string json = client::read_input(file, kMostMib << 20U);
  if (json.size() > kMostMib << 20U)
    throw UsageError{"--compare: {} is over {} MiB", in_quotes(file), kMostMib};
  return parse_sweep(file, json);
}

}  // namespace margay::load
