#include "base/output_queue.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <future>
#include <random>
#include <sstream>

#include "base/errors.hpp"
#include "base/handles.hpp"

namespace margay {
namespace {

constexpr Duration kNever = std::chrono::hours{1};

/// A queue before a pipe of one page.
struct QueuedPipe {
  explicit QueuedPipe(OutputQueue::Limits limits, int flags = 0) {
    std::array<int, 2> ends{};
    checked(pipe(ends.data()), "make a pipe");
    read_end = FileDescriptor{ends[0]};
    write_end = FileDescriptor{ends[1]};
    capacity = static_cast<std::size_t>(checked(fcntl(ends[1], F_SETPIPE_SZ, 1), "shrink a pipe"));
    checked(fcntl(ends[1], F_SETFL, flags), "set a pipe's flags");
    queue.emplace(
        ends[1], [](std::uint64_t lines) { return fmt::format("gap {}\n", lines); }, limits);
  }

  [[nodiscard]] std::future<std::string> start_reading() const {
    return std::async(std::launch::async, [this] {
      std::string text;
      std::array<char, 512> piece{};
      for (ssize_t size = 0; (size = read(read_end.get(), piece.data(), piece.size())) > 0;)
        text.append(piece.data(), static_cast<std::size_t>(size));
      return text;
    });
  }

  /// Ends the reading, once the queue is empty.
  void close() {
    queue.reset();
    write_end = {};
  }

  FileDescriptor read_end;
  FileDescriptor write_end;
  std::size_t capacity = 0;
  std::optional<OutputQueue> queue;
};

TEST(OutputQueue, ALineIsInThePipeWhenTheCallReturns) {
  QueuedPipe pipe{{.stall = kNever}};
  fcntl(pipe.read_end.get(), F_SETFL, O_NONBLOCK);
  for (unsigned i = 0; i < 100; ++i) {
    pipe.queue->write("last words\n");
    std::array<char, 64> text{};
    ASSERT_EQ(read(pipe.read_end.get(), text.data(), text.size()), 11);
  }
}

TEST(OutputQueue, EachLineArrivesInOrderOrIsCountedInAGap) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random{seed};
    const Duration stall = seed % 2 == 0 ? kNever : Duration::zero();
    QueuedPipe pipe{{.stall = stall, .bytes = 20'000, .bytes_while_stalled = 5'000},
                    seed < 10 ? 0 : O_NONBLOCK};
    const std::size_t unread_lines = pipe.capacity / 10 + 500;
    const std::size_t lines = unread_lines + random() % 200;
    const auto write = [&](std::size_t number) {
      pipe.queue->write(fmt::format("{} {}\n", std::string(10 + random() % 100, 'x'), number));
    };
    for (std::size_t i = 0; i < unread_lines; ++i) write(i);
    std::future<std::string> reading = pipe.start_reading();
    for (std::size_t i = unread_lines; i < lines; ++i) write(i);
    pipe.queue->flush();
    const std::uint64_t dropped = pipe.queue->dropped_lines();
    pipe.close();

    std::istringstream text{reading.get()};
    std::vector<std::size_t> arrived;
    std::size_t told = 0;
    std::string word;
    for (std::size_t number = 0; text >> word >> number;) {
      if (word == "gap") {
        told += number;
      } else {
        arrived.push_back(number);
      }
    }
    EXPECT_GT(dropped, 0U) << "seed " << seed;
    EXPECT_EQ(told, dropped) << "seed " << seed;
    EXPECT_EQ(arrived.size() + dropped, lines) << "seed " << seed;
    EXPECT_EQ(std::ranges::adjacent_find(arrived, std::greater_equal{}), arrived.end()) << "seed " << seed;
  }
}

TEST(OutputQueue, AFlushWaitsForAReaderThatIsBehind) {
  QueuedPipe pipe{{.stall = kNever, .flush = kNever}};
  const std::string text(3 * pipe.capacity, 'x');
  pipe.queue->write(text);
  const std::future<void> flush = std::async(std::launch::async, [&] { pipe.queue->flush(); });
  EXPECT_EQ(flush.wait_for(std::chrono::milliseconds{20}), std::future_status::timeout);
  std::future<std::string> reading = pipe.start_reading();
  flush.wait();
  pipe.close();
  EXPECT_EQ(reading.get(), text);
}

TEST(OutputQueue, EitherLimitEndsAFlushAndTheTextIsStillKept) {
  constexpr Duration kSoon = std::chrono::milliseconds{5};
  for (const OutputQueue::Limits& limits :
       {OutputQueue::Limits{.stall = kSoon, .flush = kNever}, {.stall = kNever, .flush = kSoon}}) {
    QueuedPipe pipe{limits};
    const std::string text(3 * pipe.capacity, 'x');
    pipe.queue->write(text);
    pipe.queue->flush();
    std::future<std::string> reading = pipe.start_reading();
    pipe.close();
    EXPECT_EQ(reading.get(), text);
  }
}

}  // namespace
}  // namespace margay
