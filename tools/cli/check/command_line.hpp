#pragma once

#include <CLI/CLI.hpp>

namespace margay::check {

class CommandLine {
 public:
  CommandLine(CLI::App& /*app*/, int& /*status*/) {}
};

}  // namespace margay::check
