#include <CLI/CLI.hpp>

#include "base/errors.hpp"
#include "base/program.hpp"
#include "base/text.hpp"
#include "call/command_line.hpp"
#include "check/command_line.hpp"
#include "describe/command_line.hpp"
#include "doctor/command_line.hpp"
#include "load/command_line.hpp"
#include "serve/command_line.hpp"
#include "top/command_line.hpp"

namespace margay::cli {
namespace {

[[noreturn]] void ask_for_command(const CLI::App& app) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  const std::vector<std::string> words = app.remaining();
  throw UsageError{"{}; the commands are {}, as in `margay check FILE`",
                   words.empty() ? "name a command" : in_quotes(words.front()) + " is not a command",
                   listed(names)};
}

[[noreturn]] void refuse_in_one_line(const CLI::ParseError& error) {
  const std::string escaped = in_quotes(error.what());  // It repeats the user's words.
  throw UsageError{"{}; see `margay serve --help`", escaped.substr(1, escaped.size() - 2)};
}

int run(int argc, char** argv) {
  CLI::App app{"Tools for those who run margay.", "margay"};
  app.set_version_flag("--version", "margay " MARGAY_VERSION);
  app.require_subcommand(1);

  int status = 0;
  check::CommandLine check{app, status};
  doctor::CommandLine doctor{app, status};
  call::CommandLine call{app, status};
  describe::CommandLine describe{app, status};
  load::CommandLine load{app, status};
  top::CommandLine top{app, status};
  serve::CommandLine serve{app, status};
  // Everywhere else the file follows --config, so these let it too.
  for (const char* name : {"check", "doctor", "top", "serve"})
    app.get_subcommand(name)->add_flag("--config")->group("");

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0 && app.get_subcommands().empty()) ask_for_command(app);
    if (error.get_exit_code() != 0 && app.got_subcommand("serve")) refuse_in_one_line(error);
    return app.exit(error) == 0 ? 0 : 2;
  }
  return status;
}

}  // namespace
}  // namespace margay::cli

int main(int argc, char** argv) {
  return margay::run_program("margay", [&] { return margay::cli::run(argc, argv); });
}
