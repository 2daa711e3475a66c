#include "edge/dpdk/link_watch.hpp"

#include <rte_ethdev.h>
#include <spdlog/spdlog.h>

#include <condition_variable>
#include <mutex>
#include <optional>

namespace margay::nf {
namespace {

/// Polled, since not every driver has a link interrupt.
constexpr std::chrono::milliseconds kInterval{100};

void log_link(const rte_eth_link& link) {
  if (link.link_status == RTE_ETH_LINK_DOWN) {
    spdlog::warn("the port's link is down; serving resumes when it returns");
  } else if (link.link_speed == RTE_ETH_SPEED_NUM_NONE || link.link_speed == RTE_ETH_SPEED_NUM_UNKNOWN) {
    spdlog::info("the port's link is up");
  } else {
    spdlog::info("the port's link is up at {} Mb/s", std::uint32_t{link.link_speed});
  }
}

}  // namespace

std::jthread watch_link(std::uint16_t port) {
  return std::jthread{[port](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any sleeper;
    std::optional<bool> was_up;
    while (!stop.stop_requested()) {
      if (rte_eth_link link{}; rte_eth_link_get_nowait(port, &link) == 0) {
        const bool up = link.link_status == RTE_ETH_LINK_UP;
        if (was_up != up) log_link(link);
        was_up = up;
      }
      sleeper.wait_for(lock, stop, kInterval, [] { return false; });
    }
  }};
}

}  // namespace margay::nf
