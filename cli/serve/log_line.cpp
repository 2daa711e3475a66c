#include "serve/log_line.hpp"

#include <fmt/core.h>

#include <string>

namespace margay::serve {

std::optional<LogLine> parse_log_line(std::string_view line, std::string_view program) {
  // It need not begin the line: a kernel may have left one of its own unfinished.
  const std::string name = fmt::format(" {} ", program);
  const std::size_t name_at = line.find(name);
  const std::size_t colon = line.find(": ", name_at);
  if (colon == std::string_view::npos) return std::nullopt;
  const std::size_t level_at = name_at + name.size();
  const auto level = spdlog::level::from_str(std::string{line.substr(level_at, colon - level_at)});
  if (level == spdlog::level::off) return std::nullopt;
  return LogLine{level, line.substr(colon + 2)};
}

}  // namespace margay::serve
