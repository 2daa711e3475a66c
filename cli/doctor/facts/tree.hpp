#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace margay::doctor {

using Path = std::filesystem::path;
using Words = std::vector<std::string>;

/// A machine's files. Paths start at its root, and what cannot be read is empty.
class Tree {
 public:
  explicit Tree(const Path& root) : root_{std::filesystem::canonical(root)} {}

  /// Without the final line ending.
  [[nodiscard]] std::optional<std::string> text(const Path& file) const;
  [[nodiscard]] std::optional<std::uint64_t> number(const Path& file) const;
  /// The words of each line.
  [[nodiscard]] std::vector<Words> table(const Path& file) const;
  /// The first word after `label`, on the line that starts with it.
  [[nodiscard]] std::string field(const Path& file, std::string_view label) const;
  /// Sorted.
  [[nodiscard]] Words names_in(const Path& folder) const;
  /// Where links lead, from the root.
  [[nodiscard]] Path resolve(const Path& path) const;
  [[nodiscard]] bool has(const Path& path) const;
  [[nodiscard]] bool may_read_and_write(const Path& file) const;

 private:
  Path root_;
};

/// The non-empty pieces between any of the `separators`.
Words split(std::string_view text, std::string_view separators = " \t");
/// Takes the whole text or nothing.
std::optional<std::uint64_t> to_number(std::string_view text, int base = 10);

}  // namespace margay::doctor
