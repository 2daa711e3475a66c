#include "top/layout.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

namespace margay::top {
namespace {

constexpr std::size_t kGap = 2;
constexpr std::size_t kNumberWidth = 5;  // So that columns stay put as figures change.
constexpr std::size_t kNarrowestGraph = 6;
constexpr std::size_t kWidestBar = 40;
constexpr std::size_t kUnlimited = 1U << 16U;

using Ramp = std::array<const char*, 7>;
/// No full block, which would run into the row above.
constexpr Ramp kBlocks{"▁", "▂", "▃", "▄", "▅", "▆", "▇"};
constexpr Ramp kAsciiBlocks{"_", ".", ",", "-", "=", "+", "#"};

bool is_graph(const Column& column) {
  return column.shape == Shape::kSparkline || column.shape == Shape::kBar;
}

std::string repeated(const char* glyph, std::size_t times) {
  std::string text;
  while (times-- > 0) text += glyph;
  return text;
}

/// How many of `steps` a share fills.
std::size_t filled(double share, std::size_t steps) {
  return share > 0 ? static_cast<std::size_t>(std::lround(std::min(share, 1.0) * static_cast<double>(steps)))
                   : 0;
}

/// From zero to the highest value shown, with the newest on the right.
std::string sparkline(std::span<const double> values, std::size_t width, const Ramp& ramp) {
  values = values.last(std::min(values.size(), width));
  double highest = 0;
  for (const double value : values) highest = std::fmax(highest, value);
  std::string text(width - values.size(), ' ');
  for (const double value : values)
    text += std::isnan(value) ? " " : ramp[filled(value / highest, ramp.size() - 1)];
  return text;
}

std::string aligned(std::string text, Shape shape, std::size_t width) {
  if (text.size() > width) {
    // Names tend to differ at their ends.
    const std::size_t tail = (width - 1) / 2;
    text = text.substr(0, width - 1 - tail) + "~" + text.substr(text.size() - tail);
  }
  return shape == Shape::kNumber ? fmt::format("{:>{}}", text, width) : fmt::format("{:<{}}", text, width);
}

/// A table's columns, sized for one screen.
class Grid {
 public:
  Grid(const Table& table, std::size_t name_width, Screen screen) : table_{table}, screen_{screen} {
    std::size_t used = 0;
    std::size_t graphs = 0;
    for (const Column& column : table.columns) {
      std::size_t width = std::max(column.title.size(), is_graph(column) ? kNarrowestGraph : kNumberWidth);
      for (const auto& row : table.rows) width = std::max(width, row[widths_.size()].text.size());
      if (column.shape == Shape::kName) width = name_width;
      if (used + width + 1 > screen.width || (is_graph(column) && screen.width == kUnlimited)) break;
      widths_.push_back(width);
      used += width + kGap;
      if (is_graph(column)) ++graphs;
    }
    const std::size_t spare = screen.width - std::min(used, screen.width);
    for (std::size_t i = 0; i < widths_.size(); ++i) {
      if (is_graph(table.columns[i])) widths_[i] += spare / graphs;
    }
  }

  [[nodiscard]] Line titles() const {
    std::string text;
    for (std::size_t i = 0; i < widths_.size(); ++i) {
      text += gap_before(i) + aligned(table_.columns[i].title, table_.columns[i].shape, widths_[i]);
    }
    if (screen_.width != kUnlimited) text.resize(screen_.width, ' ');
    return {{text, Tone::kHeading}};
  }

  [[nodiscard]] Line row(std::size_t index) const {
    Line line;
    for (std::size_t i = 0; i < widths_.size(); ++i) {
      const Cell& cell = table_.rows[index][i];
      const Shape shape = table_.columns[i].shape;
      line.push_back({gap_before(i)});
      if (shape == Shape::kSparkline) {
        line.push_back(
            {sparkline(cell.values, widths_[i], screen_.unicode ? kBlocks : kAsciiBlocks), cell.tone});
      } else if (shape == Shape::kBar) {
        const std::size_t width = std::min(widths_[i], kWidestBar);
        const std::size_t full = filled(cell.values.front(), width);
        line.push_back({repeated(screen_.unicode ? "━" : "#", full), cell.tone});
        line.push_back({repeated(screen_.unicode ? "─" : ".", width - full), Tone::kFaint});
      } else {
        line.push_back({aligned(cell.text, shape, widths_[i]), cell.tone});
      }
    }
    return line;
  }

 private:
  static std::string gap_before(std::size_t column) { return repeated(" ", column == 0 ? 1 : kGap); }

  const Table& table_;
  Screen screen_;
  std::vector<std::size_t> widths_;
};

/// One width for all the tables' first columns.
std::size_t name_width(const std::vector<Table>& tables, std::size_t screen_width) {
  std::size_t width = 0;
  for (const Table& table : tables) {
    width = std::max(width, table.columns.front().title.size());
    for (const auto& row : table.rows) width = std::max(width, row.front().text.size());
  }
  return std::min(width, std::max<std::size_t>(screen_width / 5, 8));
}

/// Deals out `lines` to the tables in turn. A table's first row costs a title line too.
std::vector<std::size_t> rows_for(const std::vector<Table>& tables, std::size_t lines,
                                  std::size_t title_lines) {
  std::vector<std::size_t> rows(tables.size());
  for (bool dealt = true; dealt;) {
    dealt = false;
    for (std::size_t i = 0; i < tables.size(); ++i) {
      const std::size_t cost = rows[i] == 0 ? title_lines + 1 : 1;
      if (rows[i] == tables[i].rows.size() || cost > lines) continue;
      ++rows[i];
      lines -= cost;
      dealt = true;
    }
  }
  return rows;
}

}  // namespace

std::vector<Line> lay_out(const std::vector<Line>& heading, const std::vector<Table>& tables, Screen screen,
                          long& scroll) {
  std::vector<Line> lines = heading;
  const std::size_t room = screen.height - std::min(screen.height, heading.size());
  // The line above a table says which rows it shows. A low screen does without it.
  const bool spaced = room >= 3 * tables.size();
  const std::vector<std::size_t> shown = rows_for(tables, room, spaced ? 2 : 1);
  const std::size_t names = name_width(tables, screen.width);
  const auto wanted = static_cast<std::size_t>(std::max(scroll, 0L));
  scroll = 0;
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (shown[i] == 0) continue;
    const std::size_t all = tables[i].rows.size();
    const std::size_t first = std::min(wanted, all - shown[i]);
    scroll = std::max(scroll, static_cast<long>(first));
    if (spaced) lines.emplace_back();
    if (spaced && shown[i] < all) {
      const std::string range = fmt::format("{}-{} of {} ", first + 1, first + shown[i], all);
      lines.back().push_back({fmt::format("{:>{}}", range, screen.width), Tone::kFaint});
    }
    const Grid grid{tables[i], names, screen};
    lines.push_back(grid.titles());
    for (std::size_t row = first; row < first + shown[i]; ++row) lines.push_back(grid.row(row));
  }
  return lines;
}

std::string plain_text(const std::vector<Line>& heading, const std::vector<Table>& tables) {
  std::string text;
  long scroll = 0;
  for (const Line& line : lay_out(heading, tables, {.width = kUnlimited, .height = kUnlimited}, scroll)) {
    std::string joined;
    for (const Span& span : line) joined += span.text;
    text += joined.erase(joined.find_last_not_of(' ') + 1).erase(0, 1) + '\n';
  }
  return text;
}

}  // namespace margay::top
