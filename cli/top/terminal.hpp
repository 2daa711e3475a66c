#pragma once

#include <memory>
#include <optional>

#include "top/layout.hpp"

struct screen;

namespace margay::top {

/// A key, or a change of size.
struct Input {
  bool quit = false;
  long scroll = 0;  ///< Rows down.
  bool toggle_workers = false;
  bool toggle_senders = false;
};

/// Has the terminal until it is destroyed, and then leaves it as it was.
class Terminal {
 public:
  Terminal();

  [[nodiscard]] Screen screen() const;
  /// Never waits.
  std::optional<Input> input();
  /// What lies beyond the screen is cut off.
  void show(const std::vector<Line>& lines);

 private:
  struct Restore {
    void operator()(struct screen* curses) const;
  };

  std::unique_ptr<struct screen, Restore> curses_;
  bool unicode_ = false;
};

}  // namespace margay::top
