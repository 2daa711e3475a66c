#pragma once

#include <CLI/CLI.hpp>

#include "doctor/command.hpp"

namespace margay::doctor {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& status) {
    CLI::App& command = *app.add_subcommand("doctor", "Check whether this machine is set up for a config");
    command.footer("With no role named it checks both. It changes nothing, and exits 1 if a check fails.");
    command.add_option("file", options_.config_file, "The YAML file")->type_name("FILE")->required();
    command.add_flag("--dpu", options_.dpu, "Check it as the DPU");
    command
        .add_option_function<std::string>(
            "--host", [this](const std::string& name) { options_.host = name; },
            "Check it as that host; with no name, as every host")
        ->type_name("[NAME]")
        ->expected(0, 1);
    command.add_flag("--json", options_.json, "Print JSON");
    command
        .add_option(
            "--margay-host", options_.margay_host,
            "The program to ask about GPUs and kernels; by default the one beside this one, or on PATH")
        ->type_name("PATH");
    command.add_option("--probe-timeout", options_.probe_timeout, "How long to wait for each of its answers")
        ->type_name("TIME")
        ->capture_default_str();
    command.add_option("--root", options_.root, "Where to find sys, proc, dev, etc and usr")
        ->check(CLI::ExistingDirectory)
        ->capture_default_str();
    command.callback([this, &status] { status = run(options_) ? 0 : 1; });
  }

 private:
  Options options_;
};

}  // namespace margay::doctor
