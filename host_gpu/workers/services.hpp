#pragma once

#include "runner/runner.hpp"

namespace margay::host {

/// The services that have workers on one host, each set up by its runner, and where their rings lie in the
/// region that a DPU is lent. Making it starts nothing.
struct Services {
  struct Worker {
    std::size_t service = 0;  ///< Index into Config::services.
    ring::WorkerLayout rings;
  };

  Services(
      const config::Config& config, std::size_t host_index, Device& device,
      const OnSetUp& on_set_up = [](const config::Service&) {});

  Runners runners;
  std::vector<Worker> workers;  ///< Those of one DPU.
  std::uint64_t region_bytes = 0;
  bool rings_in_host_memory = false;
};

}  // namespace margay::host
