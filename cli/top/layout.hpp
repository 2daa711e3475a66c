#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace margay::top {

enum class Tone : std::uint8_t { kPlain, kFaint, kStrong, kHeading, kGood, kWarning, kBad, kGraph };

struct Span {
  std::string text;
  Tone tone = Tone::kPlain;
};
using Line = std::vector<Span>;

enum class Shape : std::uint8_t { kName, kWord, kNumber, kSparkline, kBar };

struct Column {
  std::string title;
  Shape shape = Shape::kNumber;
};

struct Cell {
  std::string text;  ///< ASCII.
  Tone tone = Tone::kPlain;
  std::vector<double> values{};  ///< A sparkline's history, or a bar's one share.
};

struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<Cell>> rows;
};

struct Screen {
  std::size_t width = 0;
  std::size_t height = 0;
  bool unicode = false;
};

/// Fits the tables to the screen. They share its height, and those that are cut start `scroll` rows down,
/// which is brought into range. Columns that do not fit are left out, from the right.
std::vector<Line> lay_out(const std::vector<Line>& heading, const std::vector<Table>& tables, Screen screen,
                          long& scroll);

/// Every row, with no graphs.
std::string plain_text(const std::vector<Line>& heading, const std::vector<Table>& tables);

}  // namespace margay::top
