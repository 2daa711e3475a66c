#pragma once

#include <CLI/CLI.hpp>

#include "client/command_line.hpp"
#include "describe/command.hpp"

namespace margay::describe {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& /*status*/) {
    CLI::App& command = *app.add_subcommand("describe", "Print a service's inputs and outputs");
    command.footer("The service must have the margay framing. It exits 1 if no description comes.");
    client::add_address_options(command, options_.target);
    command.add_option("--timeout", options_.timeout, "How long to wait for the answer")
        ->type_name("TIME")
        ->capture_default_str();
    command.add_flag("--json", options_.json, "Print JSON");
    command.callback([this] { run(options_); });
  }

 private:
  Options options_;
};

}  // namespace margay::describe
