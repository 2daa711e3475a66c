#pragma once

#include <spdlog/common.h>

#include <optional>
#include <string_view>

namespace margay::serve {

/// A line of margay's own log, as base/log.cpp lays it out.
struct LogLine {
  spdlog::level::level_enum level;
  std::string_view text;
};

/// Nothing for any other line, such as one that a kernel or a library printed.
std::optional<LogLine> parse_log_line(std::string_view line, std::string_view program);

}  // namespace margay::serve
