#pragma once

#include <string>

namespace margay::call {

/// Sixteen bytes a line: the offset, the bytes, and those that are ASCII.
[[nodiscard]] std::string hex_dump(const std::string& bytes);

/// Whole lines of text if the user's locale can print the bytes, else their hex dump.
[[nodiscard]] std::string for_terminal(const std::string& bytes);

}  // namespace margay::call
