#include "faulty_host.hpp"

#include "base/errors.hpp"

namespace margay::testing {

using namespace std::chrono_literals;
using Order = nf::ChannelHandoff::Order;

void FaultyHost::strike(Fault fault) {
  if (!connected_ || doomed_ || rig_.channel(index_).failure() != nullptr) return;
  const auto freeze = [&](Time until, std::optional<std::size_t> worker = std::nullopt) {
    frozen_until_ = until;
    frozen_worker_ = worker;
  };
  const auto overwrite_counter = [&](std::uint64_t word) {
    std::memcpy(host_.done_counter(dice_.below(host_.workers())), &word, sizeof word);
    doom(3s);
  };
  switch (fault) {
    case Fault::kKill:
      freeze(Time::max());
      if (link_ != nullptr && dice_.one_in(2)) link_->break_down();
      return doom(dice_.up_to(20ms));
    case Fault::kKernelFault:
      freeze(Time::max());
      auditor_.note_kernel_fault(index_);
      verdict_ = Order::kAbandonFaulted;
      if (link_ != nullptr && dice_.one_in(2)) link_->break_down();  // This may overtake the host's report.
      return doom(dice_.up_to(20ms));
    case Fault::kDrain:
      rig_.handoff(index_).order = Order::kDrain;
      return;
    case Fault::kFreezeWorker:
      return freeze(rig_.now() + dice_.up_to(900ms), dice_.below(host_.workers()));
    case Fault::kFreezeHost:
      freeze(rig_.now() + dice_.up_to(2s));
      if (frozen_until_ - rig_.now() > 1s) doom(1s);  // Its heartbeats are missed.
      return;
    case Fault::kDelayLink:
      delayed_until_ = rig_.now() + dice_.up_to(1500ms);
      return;
    case Fault::kBreakLink:
      if (link_ == nullptr) return;
      link_->break_down();
      return doom(3s);
    case Fault::kDamageCounter:
      return overwrite_counter(dice_.engine());
    case Fault::kForgeCounter:
      return overwrite_counter(ring::Counter::of(ring::kFirstCount + 1000 + dice_.below(1U << 30U)).word);
    case Fault::kCorruptReply:
      corrupt_next_reply_ = true;
      return doom(3s);
    case Fault::kCount:
      return;
  }
}

/// The group may find the fault first. If it has no cause to look, the control thread ends the connection.
void FaultyHost::doom(Duration until_given_up) {
  doomed_ = true;
  give_up_at_ = rig_.now() + until_given_up;
}

void FaultyHost::step() {
  if (!connected_) {
    if (rig_.now() >= reconnect_at_) connect();
    return;
  }
  nf::ChannelHandoff& handoff = rig_.handoff(index_);
  if (rig_.now() >= give_up_at_ || (handoff.state == nf::ChannelHandoff::State::kFailed && dice_.one_in(4)))
    handoff.order = verdict_;
  for (unsigned moves = dice_.below(link_ != nullptr ? 40 : 3); moves > 0; --moves) {
    if (link_ != nullptr && rig_.now() >= delayed_until_) link_->step();
    if (link_ == nullptr || dice_.one_in(8)) run_worker(dice_.below(host_.workers()));
  }
}

void FaultyHost::run_worker(std::size_t worker) {
  if (rig_.now() < frozen_until_ && frozen_worker_.value_or(worker) == worker) return;
  const unsigned requests = host_.next_batch(worker).value_or(0);
  std::byte* results = host_.next_results(worker);
  const bool worked = host_.turn(worker) == detail::Turn::kWorked;
  if (host_.mailbox(worker).violated()) throw Error{"a worker was given an unsound batch"};
  if (!worked) return;
  auditor_.note_runs(index_);
  if (requests > 0 && std::exchange(corrupt_next_reply_, false)) {
    const ring::Result unsound = dice_.one_in(2)
                                     ? ring::Result{ring::Outcome::kReply, 0xFFFF}
                                     : ring::Result{static_cast<ring::Outcome>(4 + dice_.below(9)), 0};
    if (host_.served_express(worker)) return host_.forge_express_result(worker, unsound);
    std::memcpy(results + dice_.below(requests) * sizeof unsound, &unsound, sizeof unsound);
  }
}

void FaultyHost::connect() {
  std::unique_ptr<SimulatedLink> link;
  const bool flush = dice_.one_in(2);
  if (!dice_.one_in(3)) {
    const SimulatedLink::Options options{nf::kMinSendQueue + (dice_.one_in(2) ? dice_.below(4) : 250),
                                         !flush};
    link = std::make_unique<SimulatedLink>(host_.region(), host_.layout(), options, dice_.engine);
  }
  link_ = link.get();
  rig_.offer(index_, std::move(link), flush);
  connected_ = true;
  doomed_ = corrupt_next_reply_ = false;
  give_up_at_ = Time::max();
  verdict_ = Order::kAbandon;
  frozen_until_ = delayed_until_ = {};
}

void FaultyHost::after_pass() {
  if (!connected_) return;
  const char* failure = rig_.channel(index_).failure();
  if (failure != nullptr && !std::exchange(doomed_, true) && delayed_until_ == Time{}) {
    throw Error{"a healthy link failed: {}", failure};
  }
  if (doomed_) auditor_.note_loss(rig_.now());
  if (rig_.handoff(index_).state != nf::ChannelHandoff::State::kEmpty) return;
  connected_ = false;
  reconnect_at_ = rig_.now() + dice_.up_to(300ms);
  auditor_.note_connection_ended(index_);
}

}  // namespace margay::testing
