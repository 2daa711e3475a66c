#include "load/command.hpp"

#include "base/program.hpp"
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

}  // namespace

int run(const Options& options) {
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
  if (options.json) print_json(plan, results);
  if (plot) {
    plot->draw(options.title.value_or("Latency against throughput: " +
                                      options.target.target.value_or(client::name_of(plan.target))),
               describe(plan, bodies), results);
  }
  return exit_status(results);
}

}  // namespace margay::load
