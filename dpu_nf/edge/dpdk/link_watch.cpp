#include "edge/dpdk/link_watch.hpp"

#include <rte_ethdev.h>
#include <spdlog/spdlog.h>

#include <condition_variable>
#include <mutex>
#include <optional>

#include "base/clock.hpp"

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

class NextHopLog {
 public:
  explicit NextHopLog(const NextHops& hops) : hops_{hops}, were_known_(hops.addresses().size()) {}

  void note_changes() {
    for (std::size_t hop = 0; hop < were_known_.size(); ++hop) {
      const bool known = hops_.mac(hop).has_value();
      if (were_known_[hop] == known || (!known && Clock::now() < answers_due_)) continue;
      were_known_[hop] = known;
      const std::string address = to_string(hops_.addresses()[hop]);
      if (known) {
        spdlog::info("the next hop {} is found", address);
      } else {
        spdlog::warn(
            "the next hop {} does not answer, so results cannot leave; check `reply_to` and "
            "`network.gateway`",
            address);
      }
    }
  }

 private:
  const NextHops& hops_;
  std::vector<std::optional<bool>> were_known_;
  Time answers_due_ = Clock::now() + std::chrono::seconds{3};  ///< A link may be that slow to come up.
};

}  // namespace

std::jthread watch_link(std::uint16_t port, const NextHops& next_hops) {
  return std::jthread{[port, &next_hops](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock{mutex};
    std::condition_variable_any sleeper;
    std::optional<bool> was_up;
    NextHopLog hops{next_hops};
    while (!stop.stop_requested()) {
      if (rte_eth_link link{}; rte_eth_link_get_nowait(port, &link) == 0) {
        const bool up = link.link_status == RTE_ETH_LINK_UP;
        if (was_up != up) log_link(link);
        was_up = up;
      }
      hops.note_changes();
      sleeper.wait_for(lock, stop, kInterval, [] { return false; });
    }
  }};
}

}  // namespace margay::nf
