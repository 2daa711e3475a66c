#pragma once

#include <CLI/CLI.hpp>

#include "check/command.hpp"

namespace margay::check {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& /*status*/) {
    CLI::App& command = *app.add_subcommand("check", "Validate a config, and print what it amounts to");
    command.footer("It needs no device or privilege, and loads no kernel and no key.");
    command.add_option("file", config_file_, "The YAML file")->type_name("FILE")->required();
    command.callback([this] { run(config_file_); });
  }

 private:
  std::string config_file_;
};

}  // namespace margay::check
