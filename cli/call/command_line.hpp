#pragma once

#include <CLI/CLI.hpp>

#include "call/command.hpp"
#include "client/command_line.hpp"

namespace margay::call {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& /*status*/) {
    CLI::App& command = *app.add_subcommand("call", "Send one request and print the reply");
    command.footer(
        "A lone word that is no HOST:PORT is the body, as in `margay call hello`.\n"
        "With no body and no --file it sends standard input, or an empty body if that is a terminal.\n"
        "It exits 1 if the request fails or gets no reply.");
    client::add_target_options(command, options_.target);
    client::add_extra_options(command, options_.extras);
    CLI::Option* body = command.add_option("body", options_.body, "The body, as text")->type_name("");
    command
        .add_option("--file", options_.file,
                    "Read the body from here; - is standard input. For a model, it may be .npy or .npz")
        ->type_name("FILE")
        ->excludes(body);
    command.add_option("--timeout", options_.timeout, "How long to wait for the connection and the reply")
        ->type_name("TIME")
        ->capture_default_str();
    CLI::Option* hex = command.add_flag("--hex", options_.hex,
                                        "Print a hex dump, as a terminal gets for a reply that is not text");
    CLI::Option* tensors =
        command.add_flag("--tensors", options_.tensors, "Print all of a model's outputs as numbers")
            ->excludes(hex);
    command
        .add_option("--output", options_.output,
                    "Write the reply here; as arrays, if the name ends in .npy or .npz")
        ->type_name("FILE")
        ->excludes(hex)
        ->excludes(tensors);
    command.callback([this] { run(options_); });
  }

 private:
  Options options_;
};

}  // namespace margay::call
