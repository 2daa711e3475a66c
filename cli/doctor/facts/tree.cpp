#include "doctor/facts/tree.hpp"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/handles.hpp"

namespace margay::doctor {
namespace {

/// Room for a table of 100,000 routes.
constexpr std::size_t kMaxFileBytes = std::size_t{16} << 20U;

}  // namespace

std::optional<std::string> Tree::text(const Path& file) const {
  const FileDescriptor opened{open((root_ / file).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  std::string content;
  std::array<char, 4096> chunk{};
  while (opened && content.size() <= kMaxFileBytes) {
    const ssize_t bytes = read(opened.get(), chunk.data(), chunk.size());
    if (bytes < 0) break;
    if (bytes == 0) return content.substr(0, content.find_last_not_of('\n') + 1);
    content.append(chunk.data(), static_cast<std::size_t>(bytes));
  }
  return std::nullopt;
}

std::optional<std::uint64_t> Tree::number(const Path& file) const {
  return to_number(text(file).value_or(""));
}

std::vector<Words> Tree::table(const Path& file) const {
  std::vector<Words> rows;
  for (const std::string& line : split(text(file).value_or(""), "\n")) rows.push_back(split(line));
  return rows;
}

std::string Tree::field(const Path& file, std::string_view label) const {
  for (const std::string& line : split(text(file).value_or(""), "\n")) {
    if (!line.starts_with(label)) continue;
    const Words words = split(line.substr(label.size()));
    if (!words.empty()) return words.front();
  }
  return "";
}

Words Tree::names_in(const Path& folder) const {
  Words names;
  std::error_code failure;
  for (std::filesystem::directory_iterator entry{root_ / folder, failure}, end; entry != end;
       entry.increment(failure)) {
    names.push_back(entry->path().filename());
  }
  std::ranges::sort(names);
  return names;
}

Path Tree::resolve(const Path& path) const {
  std::error_code failure;
  return std::filesystem::canonical(root_ / path, failure).lexically_relative(root_);
}

bool Tree::has(const Path& path) const { return access((root_ / path).c_str(), F_OK) == 0; }

bool Tree::may_read_and_write(const Path& file) const {
  return access((root_ / file).c_str(), R_OK | W_OK) == 0;
}

Words split(std::string_view text, std::string_view separators) {
  Words pieces;
  while (!text.empty()) {
    const std::size_t length = std::min(text.find_first_of(separators), text.size());
    if (length > 0) pieces.emplace_back(text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
  return pieces;
}

std::optional<std::uint64_t> to_number(std::string_view text, int base) {
  if (base == 16 && text.starts_with("0x")) text.remove_prefix(2);
  std::uint64_t value = 0;
  const char* const end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data(), end, value, base);
  if (failure != std::errc{} || stop != end) return std::nullopt;
  return value;
}

}  // namespace margay::doctor
