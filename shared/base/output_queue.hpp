#pragma once

#include <sched.h>

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "base/clock.hpp"

namespace margay {

/// Writes lines to a descriptor from a thread of its own, so that a reader that stalls holds up nobody else.
/// O_NONBLOCK would need no thread, but it would change the pipe or terminal for every process that has it.
class OutputQueue {
 public:
  struct Limits {
    /// A reader has stalled once it has left the descriptor full for this long.
    Duration stall = std::chrono::seconds{2};
    /// Bounds a flush for a reader that never stalls, yet hardly moves.
    Duration flush = std::chrono::seconds{10};
    /// Holds the longest burst that there is: the warnings and the ledger of 1024 services, at exit.
    std::size_t bytes = std::size_t{8} << 20U;
    std::size_t bytes_while_stalled = std::size_t{64} << 10U;
  };
  /// Makes the line that stands in for that many dropped ones. It is called on the queue's thread.
  using GapNote = std::function<std::string(std::uint64_t lines)>;

  OutputQueue(int descriptor, GapNote gap_note, Limits limits);
  OutputQueue(const OutputQueue&) = delete;
  OutputQueue& operator=(const OutputQueue&) = delete;
  /// Waits for the reader with no limit, so a program leaves its own queues to the exit.
  ~OutputQueue();

  /// While the descriptor has room, this returns once the text is written, so a crash loses none of it.
  /// Otherwise it returns at once, and the text is kept for the reader or, past the limits, dropped.
  void write(std::string_view text);

  /// Waits until all is written, the reader has stalled, or the limit has passed.
  void flush();

  /// Lines that found no room, or that the descriptor refused.
  [[nodiscard]] std::uint64_t dropped_lines() const { return dropped_lines_; }

  void run_on(const cpu_set_t& cpus);

 private:
  void write_until_closed();
  void keep(std::string text);
  void drop(std::string_view text);
  [[nodiscard]] bool overdue() const;
  [[nodiscard]] bool stalled() const;

  const int descriptor_;
  const GapNote gap_note_;
  const Limits limits_;

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable emptied_;
  std::deque<std::string> waiting_;  ///< The first stays here while it is being written.
  std::size_t waiting_bytes_ = 0;
  Time first_waits_since_;
  std::uint64_t untold_lines_ = 0;
  std::atomic<std::uint64_t> dropped_lines_ = 0;
  bool closed_ = false;
  std::thread writer_;
};

}  // namespace margay
