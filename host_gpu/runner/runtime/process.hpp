#pragma once

#include <sys/types.h>

#include "control/stream.hpp"

namespace margay::runtime {

/// A margay-model-runner. It ends with this object, or with the thread that made it.
class Process {
 public:
  Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] control::Stream& stream() { return *stream_; }
  /// As waitpid gives it, once the process has ended. Waits no longer than the deadline.
  std::optional<int> status_by(Time deadline);

 private:
  std::optional<control::Stream> stream_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

/// Such as "was ended by a signal: Killed".
std::string ending_text(int status);

}  // namespace margay::runtime
