#pragma once

#include <CLI/CLI.hpp>

#include "check/command.hpp"

namespace margay::check {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& /*status*/) {
    CLI::App& command =
        *app.add_subcommand("check", "Validate a config or a model, and print what it amounts to");
    command.footer(
        "It needs no device, privilege or key. margay-host loads the kernels of this machine's hosts.");
    command.add_option("file", options_.config_file, "The YAML file, or an .onnx model")
        ->type_name("FILE")
        ->required();
    command.add_option("--arg", options_.args, "One of a model's args; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    CLI::Option* file_only = command.add_flag("--file-only", options_.file_only,
                                              "Load no kernel, as for a config that is for another machine");
    command
        .add_option("--margay-host", options_.margay_host,
                    "The program that loads kernels; by default the one beside this one, or on PATH")
        ->type_name("PATH")
        ->excludes(file_only);
    command.callback([this] { run(options_); });
  }

 private:
  Options options_;
};

}  // namespace margay::check
