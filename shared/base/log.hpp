#pragma once

#include <sched.h>

#include <cstdint>

namespace margay {

/// Sends spdlog's lines to standard error, under the program's name.
void start_log(const char* program);

/// From now on the log, and whatever a library or a kernel prints to `stderr` or `stdout`, goes through an
/// OutputQueue. An error line, or a flush of the logger, waits for the reader unless it has stalled.
/// Call it before any thread starts.
void queue_output();

/// Lines that the queues have dropped.
std::uint64_t dropped_log_lines();

/// Keeps the queues' threads to these CPUs.
void write_log_on(const cpu_set_t& cpus);

}  // namespace margay
