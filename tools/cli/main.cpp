#include <CLI/CLI.hpp>

#include "base/program.hpp"
#include "call/command_line.hpp"
#include "check/command_line.hpp"
#include "doctor/command_line.hpp"
#include "load/command_line.hpp"
#include "top/command_line.hpp"

namespace margay::cli {
namespace {

int run(int argc, char** argv) {
  CLI::App app{"Tools for those who run margay.", "margay"};
  app.set_version_flag("--version", "margay " MARGAY_VERSION);
  app.require_subcommand(1);

  int status = 0;
  check::CommandLine check{app, status};
  doctor::CommandLine doctor{app, status};
  call::CommandLine call{app, status};
  load::CommandLine load{app, status};
  top::CommandLine top{app, status};

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  return status;
}

}  // namespace
}  // namespace margay::cli

int main(int argc, char** argv) {
  return margay::run_program("margay", [&] { return margay::cli::run(argc, argv); });
}
