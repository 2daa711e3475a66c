#include "top/terminal.hpp"

#define NCURSES_NOMACROS
#include <curses.h>
#include <langinfo.h>

#include <array>
#include <clocale>
#include <cstdlib>

#include "base/errors.hpp"
#include "config/scalars.hpp"

namespace margay::top {
namespace {

constexpr long kToTheEnd = 1L << 20;
constexpr short kOwnColour = -1;

struct Style {
  short colour;
  attr_t attributes;
};

/// By Tone. The terminal's own colours suit light and dark backgrounds alike.
constexpr std::array<Style, 8> kStyles{{
    {kOwnColour, A_NORMAL},
    {kOwnColour, A_DIM},
    {kOwnColour, A_BOLD},
    {COLOR_CYAN, A_REVERSE},
    {COLOR_GREEN, A_NORMAL},
    {COLOR_YELLOW, A_NORMAL},
    {COLOR_RED, A_BOLD},
    {COLOR_CYAN, A_NORMAL},
}};

/// The longest start of the text that fits `room` cells, which it then takes from `room`.
std::string_view fitting(std::string_view text, std::size_t& room) {
  std::size_t end = 0;
  for (; end < text.size(); ++end) {
    if ((text[end] & 0xC0) == 0x80) continue;  // The rest of a UTF-8 character.
    if (room == 0) break;
    --room;
  }
  return text.substr(0, end);
}

}  // namespace

void Terminal::Restore::operator()(SCREEN* curses) const {
  endwin();
  delscreen(curses);
}

Terminal::Terminal() {
  static_cast<void>(std::setlocale(LC_CTYPE, ""));
  unicode_ = std::string_view{nl_langinfo(CODESET)} == "UTF-8";
  // Exported LINES and COLUMNS would fix the size, whatever became of the window.
  unsetenv("LINES");
  unsetenv("COLUMNS");
  curses_.reset(newterm(nullptr, stdout, stdin));
  if (!curses_ || tigetstr("cup") == nullptr) {
    const char* name = std::getenv("TERM");
    throw UsageError{"cannot draw on a terminal of type {}; set TERM, or pipe into cat for a snapshot",
                     config::shown(name == nullptr ? "" : name)};
  }
  cbreak();
  noecho();
  curs_set(0);
  keypad(stdscr, true);
  nodelay(stdscr, true);
  set_escdelay(50);
  if (start_color() == ERR || use_default_colors() == ERR) return;
  short pair = 0;
  for (const Style& style : kStyles) init_pair(++pair, style.colour, kOwnColour);
}

Screen Terminal::screen() const {
  return {static_cast<std::size_t>(COLS), static_cast<std::size_t>(LINES), unicode_};
}

std::optional<Input> Terminal::input() {
  const long page = std::max(LINES / 5, 1);
  switch (getch()) {
    case ERR:
      return std::nullopt;
    case 'q':
    case 'Q':
      return Input{.quit = true};
    case 'w':
    case 'W':
      return Input{.toggle_workers = true};
    case 's':
    case 'S':
      return Input{.toggle_senders = true};
    case KEY_UP:
      return Input{.scroll = -1};
    case KEY_DOWN:
      return Input{.scroll = 1};
    case KEY_PPAGE:
      return Input{.scroll = -page};
    case KEY_NPAGE:
      return Input{.scroll = page};
    case KEY_HOME:
      return Input{.scroll = -kToTheEnd};
    case KEY_END:
      return Input{.scroll = kToTheEnd};
    default:
      return Input{};
  }
}

void Terminal::show(const std::vector<Line>& lines) {
  erase();
  int row = 0;
  for (const Line& line : lines) {
    if (move(row++, 0) == ERR) break;
    std::size_t room = screen().width;
    for (const Span& span : line) {
      const auto tone = static_cast<std::size_t>(span.tone);
      attr_set(kStyles[tone].attributes, static_cast<short>(has_colors() ? tone + 1 : 0), nullptr);
      addstr(std::string{fitting(span.text, room)}.c_str());
    }
  }
  refresh();
}

}  // namespace margay::top
