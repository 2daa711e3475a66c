#pragma once

#include <CLI/CLI.hpp>

namespace margay::call {

class CommandLine {
 public:
  CommandLine(CLI::App& /*app*/, int& /*status*/) {}
};

}  // namespace margay::call
