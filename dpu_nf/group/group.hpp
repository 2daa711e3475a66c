#pragma once

#include <array>
#include <stop_token>

#include "base/idler.hpp"
#include "group/group_core.hpp"

namespace margay::nf {

/// One lcore's loop over one queue pair.
template <Port PortType>
class Group : public GroupCore {
 public:
  Group(const config::Config& config, const config::Group& group, PortType& port)
      : GroupCore{config, group}, port_{port} {}

  /// One pass. It never blocks, allocates or logs, and returns zero when there was nothing to do.
  unsigned poll_once(Time now) {
    keep_house(now);
    unsigned work = receive(now);
    work += stage_batches(now);
    work += exchange_with_hosts(now);
    // Replies point into the rings, so they must leave before the next pass stages anything.
    transmit();
    return work;
  }

  void run(Idle policy, const std::stop_token& stop) {
    Idler idler{policy};
    for (Time now = Clock::now(); !stop.stop_requested();) {
      const bool worked = poll_once(now) > 0;
      idler.after_turn(worked);
      const Time began = std::exchange(now, Clock::now());
      ledger_.running += now - began;
      if (worked) ledger_.busy += now - began;
    }
  }

 private:
  unsigned receive(Time now) {
    unsigned frames = 0;
    for (bool more = receiving_; more;) {
      const Burst burst = port_.receive(datagrams_, ledger_.frames);
      admit(std::span{datagrams_}.first(burst.datagrams), now);
      frames += burst.frames;
      more = burst.frames == kBurst && frames < frames_per_pass();
    }
    return frames;
  }

  void transmit() {
    if (outbox_.replies().empty() && outbox_.releases().empty()) return;
    const std::size_t sent = port_.transmit(outbox_.replies());
    port_.release(outbox_.releases());
    settle_outbox(sent);
  }

  PortType& port_;
  std::array<Datagram, kBurst> datagrams_{};
};

}  // namespace margay::nf
