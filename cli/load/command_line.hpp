#pragma once

#include <CLI/CLI.hpp>

#include "client/command_line.hpp"
#include "core/destination.hpp"
#include "load/command.hpp"

namespace margay::load {

class CommandLine {
 public:
  CommandLine(CLI::App& app, int& status)
      : command_{*app.add_subcommand("load", "Send requests at a set rate, and check and time the replies")} {
    command_.footer(
        "It exits 0 if every request got one right reply in time, 1 if not, and 3 if the only fault was "
        "this\n"
        "generator's own: it fell behind, or its sockets dropped replies.\n"
        "With --compare and no --rate, it sends nothing, and draws the saved results.");
    client::add_target_options(command_, options_.target);
    client::add_extra_options(command_, options_.extras);
    add_traffic();
    add_bodies();
    add_output();
    command_.callback([this, &status] {
      recover_target();
      status = run(options_);
    });
  }

 private:
  /// A list of files takes every word to the end of the line, though the last may be the target.
  void recover_target() {
    if (command_.parse_order().empty()) return;
    const std::string last_option = command_.parse_order().back()->get_name();
    if (options_.target.target || (last_option != "--file" && last_option != "--expect")) return;
    std::vector<std::string>& files = last_option == "--file" ? options_.body_files : options_.expected_files;
    if (files.size() < 2 || (!options_.target.config_file && !client::looks_like_peer(files.back()))) return;
    options_.target.target = files.back();
    files.pop_back();
  }

  CLI::Option* add(const char* name, const char* kind, auto& value, const char* help) {
    return command_.add_option(name, value, help)->type_name(kind)->group(group_);
  }

  CLI::Option* add_with_default(const char* name, const char* kind, std::string& value, const char* help) {
    return add(name, kind, value, help)->capture_default_str();
  }

  void add_traffic() {
    group_ = "Traffic";
    add("--rate", "RATES", options_.rates, "Requests a second: 500, or a sweep: 1k,5k,1M or FROM:TO:STEP");
    CLI::Option* duration =
        add_with_default("--duration", "TIME", options_.duration, "How long at each rate");
    add("--count", "N", options_.count, "How many requests at each rate")->excludes(duration);
    add_with_default("--warm-up", "TIME", options_.warm_up, "Send for this long first; counted, not timed");
    add_with_default("--arrivals", "KIND", options_.arrivals, "How requests are spaced")
        ->check(CLI::IsMember({"poisson", "fixed"}));
    add_with_default("--seed", "N", options_.seed, "For the arrivals and the bodies of --size");
    add_with_default("--flows", "N", options_.flows, "How many source ports, or connections");
    add_with_default("--timeout", "TIME", options_.timeout, "How long to wait for a reply");
    add_with_default("--spin", "TIME", options_.spin, "Stop sleeping this long before a request is due");
    add_with_default("--receive-buffer", "BYTES", options_.receive_buffer, "For each UDP flow's socket");
  }

  void add_bodies() {
    group_ = "Bodies";
    CLI::Option* size = add_with_default("--size", "BYTES", options_.size, "Send random bodies of this size");
    CLI::Option* body =
        add("--file", "FILE", options_.body_files,
            "Send these files in turn; - is standard input. For a model, they may be .npy or .npz");
    body->excludes(size);
    add("--record-size", "BYTES", options_.record_size, "Cut them into bodies of this size")->needs(body);
    CLI::Option* echo =
        command_.add_flag("--expect-echo", options_.expect_echo, "A reply must equal its request");
    echo->group(group_);
    CLI::Option* expect = add("--expect", "FILE", options_.expected_files,
                              "The right replies: one for each body, or one for all");
    expect->excludes(echo);
    add("--expect-record-size", "BYTES", options_.expected_record_size, "Cut them into replies of this size")
        ->needs(expect);
  }

  void add_output() {
    group_ = "Output";
    command_.add_flag("--json", options_.json, "Print JSON")->group(group_);
    CLI::Option* plot = add("--plot", "FILE", options_.plot_file,
                            "Draw latency, throughput and refusals, with gnuplot: .svg, .png or .pdf");
    add("--title", "TEXT", options_.title, "The plot's title")->needs(plot);
    add("--compare", "FILE", options_.saved_files, "Also draw this saved output of --json; may be repeated")
        ->allow_extra_args(false)
        ->needs(plot);
  }

  CLI::App& command_;
  const char* group_ = "";
  Options options_;
};

}  // namespace margay::load
