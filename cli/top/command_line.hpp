#pragma once

#include <CLI/CLI.hpp>

#include "top/command.hpp"

namespace margay::top {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& /*status*/) {
    CLI::App& command = *app.add_subcommand("top", "Watch a running margay-nf");
    command.footer(
        "Arrows, Page Up, Page Down, Home and End scroll; w and s show or hide workers and senders; q "
        "quits.\n"
        "When the output is not a terminal, it prints one interval as plain text.");
    command.add_option("target", options_.target,
                       "ADDRESS:PORT, an http:// URL, or a config that has `metrics`");
    command.add_option("--interval", options_.interval, "The time between scrapes, from 10ms to 1h")
        ->type_name("TIME")
        ->capture_default_str();
    command.add_flag("--workers", options_.wanted.workers, "Also show each worker");
    command.add_flag("--senders", options_.wanted.senders, "Also show the addresses that send most");
    command.add_flag("--json", options_.json, "Print one interval as JSON");
    command.callback([this] { run(options_); });
  }

 private:
  Options options_;
};

}  // namespace margay::top
