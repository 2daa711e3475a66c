#pragma once

#include <string>

namespace margay::client {

/// A file, or standard input for `-`. It stops soon after `most` bytes, so an endless one can be refused.
[[nodiscard]] std::string read_input(const std::string& file, std::size_t most);

/// Throws if what was printed did not all arrive.
void flush_output();

}  // namespace margay::client
