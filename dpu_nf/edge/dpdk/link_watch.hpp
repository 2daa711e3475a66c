#pragma once

#include <cstdint>
#include <thread>

#include "edge/dpdk/next_hops.hpp"

namespace margay::nf {

/// Logs the state of the port's link and of the next hops on it, and each change, for as long as the thread
/// lives. Reading the state may take a system call, which is why no lcore does it.
[[nodiscard]] std::jthread watch_link(std::uint16_t port, const NextHops& next_hops);

}  // namespace margay::nf
