#pragma once

#include <cstdint>
#include <thread>

namespace margay::nf {

/// Logs the state of the port's link, and each change, for as long as the thread lives. Reading the state
/// may take a system call, which is why no lcore does it.
[[nodiscard]] std::jthread watch_link(std::uint16_t port);

}  // namespace margay::nf
