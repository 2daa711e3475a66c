#pragma once

#include <CLI/CLI.hpp>

#include "client/target.hpp"
#include "serve/command.hpp"

namespace margay::serve {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& /*status*/) {
    CLI::App& command =
        *app.add_subcommand("serve", "Serve a model, a kernel or a config, with no privilege");
    command.footer(
        "It runs margay-nf and margay-host, and restarts a host that fails. Ctrl-C finishes the requests\n"
        "in hand and exits 0; a second one does not wait. If the first start is refused, it exits 2.\n"
        "A config takes the place of --listen, --framing, --max-request, --arg and --workers.");
    command
        .add_option(
            "target", options_.target,
            "An .onnx model, a built-in kernel, a plug-in's path, or a config whose hosts are all shm")
        ->type_name("")
        ->required();
    command
        .add_option("eal-args", options_.eal_arguments,
                    "After --, the arguments for DPDK's EAL, if the config has the dpdk stack")
        ->type_name("");

    const auto add = [&](const char* name, const char* kind, auto& value, const std::string& help) {
      command.add_option(name, value, help)->type_name(kind)->allow_extra_args(false);
    };
    add("--listen", "ADDRESS:PORT", options_.listen,
        "Where clients send, by UDP or TCP; may be repeated. By default " +
            to_string(client::kDefaultAddress));
    add("--framing", "NAME", options_.framing, "raw, sockperf or margay; by default margay");
    add("--max-request", "SIZE", options_.max_request,
        "The longest request, up to 16MiB over TCP; by default 65507, or what a model needs");
    add("--arg", "NAME=VALUE", options_.args, "One of the kernel's or model's args; may be repeated");
    add("--backend", "NAME", options_.backend, "cuda, cpu or auto, which takes the GPU if there is one");
    add("--workers", "N", options_.workers,
        "How many copies of the kernel run; by default as suits the backend");
    add("--metrics", "ADDRESS:PORT", options_.metrics, "Serve /metrics and /healthz there");
    command.add_flag("--print-config", options_.print_config, "Print the same service as YAML, and exit");
    command.add_flag("--verbose", options_.verbose, "Show all that the two programs log");
    command.callback([this] { run(options_); });
  }

 private:
  Options options_;
};

}  // namespace margay::serve
