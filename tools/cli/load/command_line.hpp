#pragma once

#include <CLI/CLI.hpp>

namespace margay::load {

class CommandLine {
 public:
  CommandLine(CLI::App& /*app*/, int& /*status*/) {}
};

}  // namespace margay::load
