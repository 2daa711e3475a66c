#include "load/json.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include "base/errors.hpp"
#include "client/io.hpp"
#include "config/scalars.hpp"
#include "core/wire.hpp"

namespace margay::load {
namespace {

using Json = nlohmann::ordered_json;

Json in_microseconds(const Histogram& times) {
  if (times.count() == 0) return nullptr;
  const auto microseconds = [](Duration time) { return static_cast<double>(time.count()) / 1e3; };
  Json json{
      {"count", times.count()}, {"min", microseconds(times.min())}, {"mean", microseconds(times.mean())}};
  for (const double percent : {50.0, 90.0, 99.0, 99.9, 99.99}) {
    json[fmt::format("p{:g}", percent)] = microseconds(times.percentile(percent));
  }
  json["max"] = microseconds(times.max());
  return json;
}

Json socket_error_of(const Result& result) {
  if (result.failed_connections > 0) return result.connection_error;
  return result.socket_error != 0 ? Json(errno_text(result.socket_error)) : Json();
}

Json json_of(const Result& result) {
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
          {"interrupted", result.interrupted}};
}

}  // namespace

void print_json(const Plan& plan, const std::vector<Result>& results) {
  Json runs = Json::array();
  for (const Result& result : results) runs.push_back(json_of(result));
  const Json document{{"target", client::name_of(plan.target)},
                      {"transport", client::name_of(plan.target.transport)},
                      {"framing", client::name_of(plan.target.framing)},
                      {"arrivals", plan.poisson ? "poisson" : "fixed"},
                      {"seed", plan.seed},
                      {"flows", plan.flows},
                      {"runs", runs}};
  fmt::print("{}\n", document.dump(2));
  client::flush_output();
}

}  // namespace margay::load
