#include "base/log.hpp"

#include <spdlog/cfg/env.h>
#include <spdlog/pattern_formatter.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <cstdio>

#include "base/errors.hpp"
#include "base/output_queue.hpp"

namespace margay {
namespace {

constexpr const char* kLogPattern = "%H:%M:%S.%e %n %^%l%$: %v";

OutputQueue::GapNote gap_note_of(std::string program) {
  return [program = std::move(program)](std::uint64_t lines) {
    const std::string text = fmt::format("dropped {} log line(s) that the log's reader did not take", lines);
    spdlog::memory_buf_t line;
    spdlog::pattern_formatter{kLogPattern}.format({program, spdlog::level::warn, text}, line);
    return std::string{line.data(), line.size()};
  };
}

struct StandardQueues {
  explicit StandardQueues(const std::string& program)
      : output{STDOUT_FILENO, gap_note_of(program), {}}, error{STDERR_FILENO, gap_note_of(program), {}} {}

  OutputQueue output;
  OutputQueue error;
};

/// Never destroyed: a thread may be stuck in a write, and exit handlers may still print.
StandardQueues* standard_queues = nullptr;

std::FILE* stream_into(OutputQueue& queue) {
  cookie_io_functions_t calls{};
  calls.write = [](void* cookie, const char* text, std::size_t bytes) noexcept {
    static_cast<OutputQueue*>(cookie)->write({text, bytes});
    return static_cast<ssize_t>(bytes);
  };
  std::FILE* stream = fopencookie(&queue, "w", calls);
  if (stream == nullptr || std::setvbuf(stream, nullptr, _IOLBF, 0) != 0) {
    throw Error{"cannot set up the log: {}", errno_text()};
  }
  return stream;
}

class QueuedSink final : public spdlog::sinks::ansicolor_sink<spdlog::details::console_mutex> {
 public:
  using ansicolor_sink::ansicolor_sink;

  /// It takes none of the sink's locks, so other threads log on meanwhile.
  void flush() override {
    standard_queues->error.flush();
    standard_queues->output.flush();
  }
};

}  // namespace

void start_log(const char* program) {
  spdlog::set_default_logger(spdlog::stderr_color_mt(program));
  spdlog::set_pattern(kLogPattern);
  spdlog::cfg::load_env_levels();
}

void queue_output() {
  if (standard_queues != nullptr) return;
  spdlog::logger& logger = *spdlog::default_logger();
  const bool in_colour = spdlog::sinks::stderr_color_sink_st{}.should_color();
  static_cast<void>(std::fflush(stdout));

  standard_queues = new StandardQueues{logger.name()};
  // glibc documents these as ordinary variables. DPDK, its drivers and rdma-core all print through them.
  stdout = stream_into(standard_queues->output);
  stderr = stream_into(standard_queues->error);

  logger.sinks() = {std::make_shared<QueuedSink>(
      stderr, in_colour ? spdlog::color_mode::always : spdlog::color_mode::never)};
  logger.set_pattern(kLogPattern);
  logger.flush_on(spdlog::level::err);
}

std::uint64_t dropped_log_lines() {
  if (standard_queues == nullptr) return 0;
  return standard_queues->output.dropped_lines() + standard_queues->error.dropped_lines();
}

void write_log_on(const cpu_set_t& cpus) {
  if (standard_queues == nullptr) return;
  standard_queues->output.run_on(cpus);
  standard_queues->error.run_on(cpus);
}

}  // namespace margay
