#pragma once

#include <CLI/CLI.hpp>

namespace margay::top {

class CommandLine {
 public:
  CommandLine(CLI::App& /*app*/, int& /*status*/) {}
};

}  // namespace margay::top
