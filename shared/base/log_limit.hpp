#pragma once

#include <algorithm>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/clock.hpp"

namespace margay {

/// Lets a burst of log lines pass, and after it one each interval. Any thread may use it.
class LogLimit {
 public:
  LogLimit(unsigned burst, Duration interval) : credit_{(burst - 1) * interval}, interval_{interval} {}

  /// Nothing if the line must be left out. Otherwise what to end it with, which tells of those that were.
  std::optional<std::string> pass(Time now = Clock::now()) {
    const std::scoped_lock lock{mutex_};
    if (spent_until_ > now + credit_) {
      ++left_out_;
      return std::nullopt;
    }
    spent_until_ = std::max(spent_until_, now) + interval_;
    if (left_out_ == 0) return "";
    return " (" + std::to_string(std::exchange(left_out_, 0)) + " line(s) left out before this one)";
  }

  /// Whether a line would pass, for a caller that can keep its line until one does.
  [[nodiscard]] bool open(Time now = Clock::now()) {
    const std::scoped_lock lock{mutex_};
    return spent_until_ <= now + credit_;
  }

 private:
  Duration credit_;
  Duration interval_;
  std::mutex mutex_;
  Time spent_until_;
  std::size_t left_out_ = 0;
};

}  // namespace margay
