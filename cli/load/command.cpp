#include "load/command.hpp"

#include "base/program.hpp"
#include "client/io.hpp"
#include "load/charts.hpp"
#include "load/generator.hpp"
#include "load/json.hpp"
#include "load/plot.hpp"
#include "load/text.hpp"

namespace margay::load {
namespace {

Result run_step(const Plan& plan, const Bodies& bodies, std::size_t step) {
  const ProgressBar bar{plan, step};
  try {
    return generate(plan, bodies, plan.rates[step], [&](const Result& so_far) { bar.show(so_far); });
  } catch (const client::Failure& failure) {
    throw Error{"{}", client::with_remedy(failure, plan.target)};
  }
}

int exit_status(const std::vector<Result>& results) {
  if (std::ranges::any_of(results, &Result::target_at_fault)) return 1;
  return std::ranges::any_of(results, &Result::generator_at_fault) ? 3 : 0;
}

std::vector<Sweep> saved_sweeps(const Options& options) {
  if (options.saved_files.size() + (options.rates ? 1 : 0) > kSweepColours.size())
    throw UsageError{"--compare: a plot holds at most {} runs", kSweepColours.size()};
  std::vector<Sweep> sweeps;
  std::ranges::transform(options.saved_files, std::back_inserter(sweeps), read_sweep);
  return sweeps;
}

void draw_saved(const Options& options, const std::vector<Sweep>& sweeps) {
  if (sweeps.empty() || options.json || options.target.target || options.extras.deadline ||
      options.extras.timing)
    throw UsageError{"--rate is required, unless it is only to draw the results of --compare FILE"};
  hold_stop_signals(WhenUnread::kWait);
  Plot{options.plot_file.value_or("")}.draw(options.title.value_or("Latency against throughput"),
                                            sweeps.size() == 1 ? sweeps.front().name : "", sweeps);
}

}  // namespace

int run(const Options& options) {
  std::vector<Sweep> sweeps = saved_sweeps(options);
  if (!options.rates) {
    draw_saved(options, sweeps);
    return 0;
  }
  const Plan plan{options};
  const Bodies bodies{options, plan};
  hold_stop_signals(WhenUnread::kWait);
  std::optional<Plot> plot;
  if (options.plot_file) plot.emplace(*options.plot_file);

  client::note_diverted_replies(plan.target);
  if (!options.json) print_heading(plan, bodies);
  std::vector<Result> results;
  for (std::size_t step = 0; step < plan.rates.size(); ++step) {
    const Result& result = results.emplace_back(run_step(plan, bodies, step));
    if (!options.json) print_row(plan, result);
    warn_of_generator(plan, result);
    if (result.interrupted) break;
  }
  const std::string report = json_report(plan, results);
  if (options.json) fmt::print("{}\n", report);
  client::flush_output();
  if (plot) {
    sweeps.insert(sweeps.begin(), parse_sweep("this run", report));
    plot->draw(options.title.value_or("Latency against throughput: " +
                                      options.target.target.value_or(client::name_of(plan.target))),
               describe(plan, bodies), sweeps);
  }
  return exit_status(results);
}

}  // namespace margay::load
