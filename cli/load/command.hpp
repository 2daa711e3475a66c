#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/extras.hpp"

namespace margay::load {

/// As typed.
struct Options {
  client::TargetOptions target;
  client::ExtraOptions extras;

  std::optional<std::string> rates;  ///< With none, it only draws `saved_files`.
  std::string duration = "10s";
  std::optional<std::string> count;
  std::string warm_up = "0s";
  std::string arrivals = "poisson";
  std::string seed = "1";
  std::string flows = "1";
  std::string timeout = "1s";
  std::string spin = "100us";
  std::string receive_buffer = "4MiB";

  std::string size = "64";
  std::vector<std::string> body_files;
  std::optional<std::string> record_size;
  bool expect_echo = false;
  std::vector<std::string> expected_files;
  std::optional<std::string> expected_record_size;

  bool json = false;
  std::optional<std::string> plot_file;
  std::optional<std::string> title;
  std::vector<std::string> saved_files;
};

/// Returns the exit status.
[[nodiscard]] int run(const Options& options);

}  // namespace margay::load
