#include <spdlog/spdlog.h>
#include <CLI/CLI.hpp>

#include <cstdio>
#include <cstdlib>

#include "base/program.hpp"
#include "base/text.hpp"
#include "base/timeout_extension.hpp"
#include "config/reader.hpp"
#include "control/server.hpp"
#include "probe/command.hpp"
#include "try/command.hpp"

namespace margay::host {
namespace {

std::size_t choose_host(const config::Config& config, const std::string& name) {
  if (name.empty() && config.hosts.size() == 1) return 0;
  std::vector<std::string> names;
  for (const config::Host& host : config.hosts) {
    if (host.name == name) return names.size();
    names.push_back(host.name);
  }
  throw UsageError{"{}; give --name with one of {}",
                   name.empty() ? "the config has several hosts"
                                : fmt::format("the config has no host {}", in_quotes(name)),
                   listed(names)};
}

void serve(const std::string& config_file, const std::string& name) {
  const config::Config config = config::read_file(config_file);
  hold_stop_signals();
  Server server{config, choose_host(config, name)};
  while (!wait_for_stop_signal(Duration::zero())) server.tend();

  spdlog::info("draining; a second signal ends the drain");
  server.begin_drain();
  TimeoutExtension extension;
  while (!server.drained() && !wait_for_stop_signal(std::chrono::milliseconds{5})) {
    server.tend();
    extension.renew();
  }
  server.stop();
}

int run(int argc, char** argv) {
  CLI::App app{"Runs the workers of one margay host, on a GPU or on CPU threads.", "margay-host"};
  app.set_version_flag("--version", "margay-host " MARGAY_VERSION);
  std::string config_file;
  std::string name;
  app.add_option("--config", config_file, "The YAML file")->type_name("FILE");
  app.add_option("--name", name, "Which of its hosts this is; optional with one host")->type_name("HOST");

  TryOptions trial;
  CLI::App& try_command =
      *app.add_subcommand("try", "Run a kernel on given bytes, with no network or config");
  try_command.add_option("kernel", trial.kernel, "A built-in name, or the path of a plug-in")->required();
  try_command.add_option("files", trial.files,
                         "A request each; with no request given, standard input is one");
  try_command.add_option("--text", trial.texts, "A request; may be repeated")
      ->allow_extra_args(false)
      ->excludes("files");
  try_command.add_option("--arg", trial.args, "One of the kernel's args; may be repeated")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  try_command.add_option("--backend", trial.backend, "Where to run it")
      ->check(CLI::IsMember({"auto", "cuda", "cpu"}))
      ->capture_default_str();
  try_command.add_option("--as", trial.format, "How to print replies")
      ->check(CLI::IsMember({"bytes", "hex", "f32", "i32", "i64"}))
      ->capture_default_str();
  try_command.add_option("--timeout", trial.timeout, "How long to wait for each request")
      ->type_name("TIME")
      ->capture_default_str();

  bool probe_as_json = false;
  CLI::App& probe_command = *app.add_subcommand("probe", "Describe the NVIDIA driver and each GPU");
  probe_command.add_flag("--json", probe_as_json, "Print JSON");
  app.require_subcommand(0, 1);

  try {
    app.parse(argc, argv);
    if (try_command.parsed()) return try_kernel(trial) ? 0 : 1;
    if (probe_command.parsed()) {
      print_probe(probe_as_json);
      return 0;
    }
    if (config_file.empty()) throw CLI::RequiredError{"--config"};
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  serve(config_file, name);
  return 0;
}

}  // namespace
}  // namespace margay::host

int main(int argc, char** argv) {
  const int status = margay::run_program("margay-host", [&] { return margay::host::run(argc, argv); });
  if (status != EXIT_FAILURE) return status;
  // A kernel may still run. Exit handlers would free what it uses, and CUDA's would wait for it.
  static_cast<void>(std::fflush(nullptr));
  std::_Exit(status);
}
