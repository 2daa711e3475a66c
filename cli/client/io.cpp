#include "client/io.hpp"

#include <fcntl.h>

#include <array>
#include <cstdio>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "base/text.hpp"

namespace margay::client {

std::string read_input(const std::string& file, std::size_t most) {
  const auto unreadable = [&] {
    const std::string cause = errno_text();
    return UsageError{"cannot read {}: {}", file == "-" ? "standard input" : in_quotes(file), cause};
  };
  const FileDescriptor input{file == "-" ? dup(STDIN_FILENO) : open(file.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!input) throw unreadable();
  std::string bytes;
  std::array<char, 16384> piece{};
  while (bytes.size() <= most) {
    const ssize_t size = read(input.get(), piece.data(), piece.size());
    if (size < 0) throw unreadable();
    if (size == 0) break;
    bytes.append(piece.data(), static_cast<std::size_t>(size));
  }
  return bytes;
}

void flush_output() { checked(std::fflush(stdout), "write to standard output"); }

}  // namespace margay::client
