#include "load/json.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "config/scalars.hpp"
#include "core/wire.hpp"

namespace margay::load {
namespace {

using Json = nlohmann::ordered_json;

double microseconds(Duration time) { return static_cast<double>(time.count()) / 1e3; }

Json in_microseconds(const Histogram& times) {
  if (times.count() == 0) return nullptr;
  Json json{
      {"count", times.count()}, {"min", microseconds(times.min())}, {"mean", microseconds(times.mean())}};
  for (const double percent : {50.0, 90.0, 99.0, 99.9, 99.99}) {
    json[fmt::format("p{:g}", percent)] = microseconds(times.percentile(percent));
  }
  json["max"] = microseconds(times.max());
  return json;
}

/// Pairs of a percentile and its time, as far into the tail as there are times to tell it.
Json distribution_of(const Histogram& times) {
  Json pairs = Json::array();
  if (times.count() == 0) return pairs;
  pairs.push_back(Json::array({0, microseconds(times.min())}));
  for (const double percent :
       {10.0, 20.0, 30.0, 40.0, 50.0, 60.0, 70.0,  80.0,  85.0,  90.0,   93.0,   95.0,
        97.0, 98.0, 99.0, 99.5, 99.8, 99.9, 99.95, 99.98, 99.99, 99.995, 99.998, 99.999}) {
    if ((100 - percent) * static_cast<double>(times.count()) < 99.9) break;
    pairs.push_back(Json::array({percent, microseconds(times.percentile(percent))}));
  }
  return pairs;
}

Json socket_error_of(const Result& result) {
  if (result.failed_connections > 0) return result.connection_error;
  return result.socket_error != 0 ? Json(errno_text(result.socket_error)) : Json();
}

Json json_of(const Plan& plan, const Result& result) {
  const bool has_deadline = plan.extras.deadline && plan.target.awaits_reply();
  Json failed = Json::object();
  for (const auto& [status, count] : result.failures) failed[client::name_of(status)] = count;
  return {{"rate", result.rate},
          {"sent_rate", result.sent_rate()},
          {"reply_rate", result.reply_rate()},
          {"seconds", seconds(result.elapsed)},
          {"sent", result.sent},
          {"ok", result.ok},
          {"late", result.late},
          {"wrong", result.wrong},
          {"failed", failed},
          {"lost", result.lost},
          {"one_way", result.one_way},
          {"pending", result.pending},
          {"duplicates", result.duplicates},
          {"strays", result.strays},
          {"latency_us", in_microseconds(result.latency)},
          {"send_lag_us", in_microseconds(result.send_lag)},
          {"kept_rate", result.kept_rate()},
          {"unsent", result.unsent},
          {"socket_drops", result.socket_drops},
          {"socket_error", socket_error_of(result)},
          {"failed_connections", result.failed_connections},
          {"interrupted", result.interrupted},
          {"in_time", has_deadline ? Json(result.in_time()) : Json()},
          {"in_time_rate", has_deadline ? Json(result.in_time_rate()) : Json()},
          {"queued_us", in_microseconds(result.queued)},
          {"at_host_us", in_microseconds(result.at_host)},
          {"elsewhere_us", in_microseconds(result.elsewhere)},
          {"latency_distribution_us", distribution_of(result.latency)}};
}

}  // namespace

std::string json_report(const Plan& plan, const std::vector<Result>& results) {
  Json runs = Json::array();
  for (const Result& result : results) runs.push_back(json_of(plan, result));
  const Json document{{"target", client::name_of(plan.target)},
                      {"transport", client::name_of(plan.target.transport)},
                      {"framing", client::name_of(plan.target.framing)},
                      {"arrivals", plan.poisson ? "poisson" : "fixed"},
                      {"seed", plan.seed},
                      {"flows", plan.flows},
                      {"deadline_us", plan.extras.deadline ? Json(plan.extras.deadline->count()) : Json()},
                      {"runs", runs}};
  return document.dump(2);
}

}  // namespace margay::load
