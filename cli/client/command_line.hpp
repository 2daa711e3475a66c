#pragma once

#include <CLI/CLI.hpp>

#include "client/extras.hpp"

namespace margay::client {

/// Returns --config.
inline CLI::Option* add_address_options(CLI::App& command, TargetOptions& options) {
  command
      .add_option("target", options.target,
                  "HOST:PORT for UDP, by default 127.0.0.1:7070; tcp://HOST:PORT; rdma://HOST:PORT; or with "
                  "--config the name of a service")
      ->type_name("");
  return command
      .add_option("--config", options.config_file, "Take the address and framing from this YAML file")
      ->type_name("FILE");
}

inline void add_target_options(CLI::App& command, TargetOptions& options) {
  CLI::Option* config = add_address_options(command, options);
  command.add_option("--framing", options.framing, "raw, sockperf or margay; by default margay")
      ->type_name("NAME")
      ->excludes(config);
  command.add_option("--header-bytes", options.header_bytes, "The sockperf header's size; by default 14")
      ->type_name("N")
      ->check(CLI::IsMember({"14", "16"}))
      ->excludes(config);
  command
      .add_option("--length-bytes", options.length_bytes,
                  "The size of a raw message's length on TCP; by default 4")
      ->type_name("N")
      ->check(CLI::IsMember({"2", "4"}))
      ->excludes(config);
  command
      .add_option("--interface", options.interface, "Send by this interface, as a multicast group may need")
      ->type_name("NAME");
  command.add_flag("--one-way", options.one_way, "Ask for no reply, and wait for none");
}

inline void add_extra_options(CLI::App& command, ExtraOptions& options) {
  command
      .add_option("--deadline", options.deadline,
                  "Have the service refuse what it cannot answer in this time")
      ->type_name("TIME");
  command.add_flag("--timing", options.timing, "Tell the time spent queued, at the host and elsewhere");
}

}  // namespace margay::client
