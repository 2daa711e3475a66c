#pragma once

#include <functional>

#include "base/clock.hpp"

namespace margay {

/// Runs a program's body with logging set up, and turns what it throws into a message and an exit status.
int run_program(const char* name, const std::function<int()>& body) noexcept;

/// Tells systemd, if it started the program, that it now serves.
void announce_ready();

/// Makes SIGINT and SIGTERM wait for `wait_for_stop_signal`. Call it before any thread starts.
void hold_stop_signals();

/// True if a stop signal came within `limit`.
bool wait_for_stop_signal(Duration limit);

}  // namespace margay
