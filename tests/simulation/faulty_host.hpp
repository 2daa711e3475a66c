#pragma once

#include "auditor.hpp"
#include "dice.hpp"
#include "support/simulated_link.hpp"

namespace margay::testing {

enum class Fault : std::uint8_t {
  kKill,
  kKernelFault,
  kDrain,
  kFreezeWorker,
  kFreezeHost,
  kDelayLink,
  kBreakLink,
  kDamageCounter,
  kForgeCounter,
  kCorruptReply,
  kCount,
};

/// A host as one group sees it: its workers, its link, and the control thread that gives it up and
/// connects again.
class FaultyHost {
 public:
  FaultyHost(Rig& rig, std::size_t index, Auditor& auditor, Dice& dice)
      : rig_{rig}, index_{index}, host_{rig.host(index)}, auditor_{auditor}, dice_{dice} {}

  /// Does nothing to a host that is down or already doomed.
  void strike(Fault fault);
  /// Lets the control thread, the link and the workers run for a moment.
  void step();
  /// Tells the auditor what the last pass made of this host.
  void after_pass();

  [[nodiscard]] bool open() const {
    const nf::ChannelHandoff& handoff = rig_.handoff(index_);
    return connected_ && !doomed_ && handoff.state == nf::ChannelHandoff::State::kInUse &&
           handoff.order == nf::ChannelHandoff::Order::kServe;
  }
  /// Whether no fault is at work.
  [[nodiscard]] bool well() const { return open() && rig_.now() >= std::max(frozen_until_, delayed_until_); }

 private:
  void connect();
  void run_worker(std::size_t worker);
  void doom(Duration until_given_up);

  Rig& rig_;
  std::size_t index_;
  SteppedHost& host_;
  Auditor& auditor_;
  Dice& dice_;

  SimulatedLink* link_ = nullptr;  ///< Null over shm.
  bool connected_ = false;
  bool doomed_ = false;  ///< Losing it would be no surprise.
  bool corrupt_next_reply_ = false;
  Time reconnect_at_;
  Time give_up_at_ = Time::max();
  nf::ChannelHandoff::Order verdict_ = nf::ChannelHandoff::Order::kAbandon;
  Time frozen_until_;
  std::optional<std::size_t> frozen_worker_;  ///< None freezes them all.
  Time delayed_until_;
};

}  // namespace margay::testing
