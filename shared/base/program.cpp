#include "base/program.hpp"

#include <spdlog/cfg/env.h>
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <cerrno>
#include <csignal>

#include "base/errors.hpp"

namespace margay {
namespace {

sigset_t stop_signals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  return signals;
}

}  // namespace

int run_program(const char* name, const std::function<int()>& body) noexcept {
  try {
    spdlog::set_default_logger(spdlog::stderr_color_mt(name));
    spdlog::set_pattern("%H:%M:%S.%e %n %^%l%$: %v");
    spdlog::cfg::load_env_levels();
    return body();
  } catch (const UsageError& error) {
    spdlog::error("{}", error.what());
    return 2;
  } catch (const std::exception& error) {
    spdlog::error("{}", error.what());
    return 1;
  }
}

void announce_ready() { sd_notify(0, "READY=1"); }

void hold_stop_signals() {
  const sigset_t signals = stop_signals();
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A log reader that goes away must not end the server.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
}

bool wait_for_stop_signal(Duration limit) {
  const sigset_t signals = stop_signals();
  // Another signal, or being stopped and continued, ends the wait early.
  for (const Time deadline = Clock::now() + limit;;
       limit = std::max(deadline - Clock::now(), Duration::zero())) {
    const timespec timeout{.tv_sec = limit / std::chrono::seconds{1},
                           .tv_nsec = (limit % std::chrono::seconds{1}).count()};
    if (sigtimedwait(&signals, nullptr, &timeout) > 0) return true;
    if (errno != EINTR) return false;
  }
}

}  // namespace margay
