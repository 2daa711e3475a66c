#include "base/output_queue.hpp"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

namespace margay {
namespace {

/// Nothing announces that a descriptor has filled, so a waiter looks this often.
constexpr Duration kLookForStallEvery = std::chrono::milliseconds{1};

/// Also true if a write would fail at once.
bool has_room(int descriptor, int wait_ms = 0) {
  pollfd question{.fd = descriptor, .events = POLLOUT, .revents = 0};
  return poll(&question, 1, wait_ms) != 0;
}

bool write_whole(int descriptor, std::string_view text) {
  while (!text.empty()) {
    if (const ssize_t written = write(descriptor, text.data(), text.size()); written > 0) {
      text.remove_prefix(static_cast<std::size_t>(written));
    } else if (written < 0 && errno == EAGAIN) {  // Another process has set O_NONBLOCK.
      has_room(descriptor, -1);
    } else if (written == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

std::size_t memory_of(std::string_view text) { return sizeof(std::string) + text.size(); }

}  // namespace

OutputQueue::OutputQueue(int descriptor, GapNote gap_note, Limits limits)
    : descriptor_{descriptor}, gap_note_{std::move(gap_note)}, limits_{limits} {
  // The thread inherits this mask, so it never takes a signal that another thread waits for.
  sigset_t all;
  sigset_t earlier;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &earlier);
  writer_ = std::thread{[this] { write_until_closed(); }};
  pthread_sigmask(SIG_SETMASK, &earlier, nullptr);
  pthread_setname_np(writer_.native_handle(), "log-writer");
}

OutputQueue::~OutputQueue() {
  {
    const std::scoped_lock lock{mutex_};
    closed_ = true;
  }
  has_work_.notify_one();
  writer_.join();
}

void OutputQueue::write(std::string_view text) {
  std::unique_lock lock{mutex_};
  if (waiting_bytes_ + memory_of(text) > (stalled() ? limits_.bytes_while_stalled : limits_.bytes)) {
    drop(text);
    return;
  }
  keep(std::string{text});
  has_work_.notify_one();
  // A file claims to have room even while its disk hangs, hence the second condition.
  while (!waiting_.empty() && !overdue() && has_room(descriptor_))
    emptied_.wait_for(lock, kLookForStallEvery);
}

void OutputQueue::flush() {
  const Time deadline = Clock::now() + limits_.flush;
  std::unique_lock lock{mutex_};
  while (!waiting_.empty() && !stalled() && Clock::now() < deadline)
    emptied_.wait_for(lock, kLookForStallEvery);
}

void OutputQueue::run_on(const cpu_set_t& cpus) {
  pthread_setaffinity_np(writer_.native_handle(), sizeof cpus, &cpus);
}

void OutputQueue::write_until_closed() {
  std::unique_lock lock{mutex_};
  while (true) {
    has_work_.wait(lock, [&] { return closed_ || !waiting_.empty(); });
    if (waiting_.empty()) return;
    const std::string& text = waiting_.front();  // A deque keeps it in place while others are added.
    lock.unlock();
    const bool written = write_whole(descriptor_, text);
    lock.lock();

    if (!written) drop(text);
    waiting_bytes_ -= memory_of(text);
    waiting_.pop_front();
    first_waits_since_ = Clock::now();
    if (written && untold_lines_ > 0) keep(gap_note_(std::exchange(untold_lines_, 0)));
    if (waiting_.empty()) emptied_.notify_all();
  }
}

void OutputQueue::keep(std::string text) {
  if (waiting_.empty()) first_waits_since_ = Clock::now();
  waiting_bytes_ += memory_of(text);
  waiting_.push_back(std::move(text));
}

void OutputQueue::drop(std::string_view text) {
  const auto lines = static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
  untold_lines_ += lines;
  dropped_lines_ += lines;
}

bool OutputQueue::overdue() const {
  return !waiting_.empty() && Clock::now() - first_waits_since_ >= limits_.stall;
}

// If there is room, the delay is ours: a busy machine has not yet run the thread.
bool OutputQueue::stalled() const { return overdue() && !has_room(descriptor_); }

}  // namespace margay
