#pragma once

#include <array>
#include <stop_token>

#include "base/idler.hpp"
#include "group/group_core.hpp"
#include "service/intake.hpp"

namespace margay::nf {

/// One lcore's loop over one edge.
template <Edge EdgeType>
class Group : public GroupCore {
 public:
  Group(const config::Config& config, const config::Group& group, EdgeType& edge,
        const MakePeer& make = make_peer)
      : GroupCore{config, group, edge.longest_send(), make}, edge_{edge} {
    if constexpr (OriginatingEdge<EdgeType>) outbox_.blank = [&edge] { return edge.blank(); };
    if constexpr (requires { EdgeType::sender_of(nullptr); }) outbox_.sender_of = EdgeType::sender_of;
    if constexpr (requires { edge.packet_memory(); }) packet_memory_ = edge.packet_memory();
  }

  /// One pass. It never blocks or logs, and returns zero when there was nothing to do.
  unsigned poll_once(Time now) {
    return poll_once(now, [now] { return now; });
  }

  void run(Idle policy, const std::stop_token& stop);

 private:
  unsigned poll_once(Time now, auto read_clock) {
    keep_house(now);
    const unsigned resumed = conversations_ ? conversations_->receive(now, receiving_, with_queues_) : 0;
    // Connections come first, or a flood of datagrams would take every place that falls free.
    unsigned packets = streams_ && passes_for_the_reply_ == 0 ? streams_->receive(now, with_queues_) : 0;
    packets += receive(now);
    const unsigned staged = stage_batches(now);
    unsigned work = resumed + staged + exchange_with_hosts(now);
    // The lcore may have lost its CPU in this pass, and a batch would then seem to have taken no time.
    if (std::ranges::any_of(hosts_, &RemoteHost::has_finished)) now = read_clock();
    work += collect_and_reply(now);
    if (conversations_) conversations_->send(now);
    outbox_.send_the_rest(edge_);
    if (streams_ && streams_->send()) ++work;
    if constexpr (WaitingEdge<EdgeType>) {
      waits_for_workers_ = work == 0 && packets < kBurst;
      if (staged > 0 && packets == 1) passes_for_the_reply_ = 2;
    }
    return packets + work;
  }

  /// A host's answer wakes nobody, so while the group holds a request, it sleeps long only once it has waited
  /// far longer.
  /// Returns the longest that it meant to.
  Duration sleep(Duration nap) {
    nap = until_alarm(nap);
    if constexpr (WaitingEdge<EdgeType>) {
      if (receiving_) {
        if (streams_ && streams_->must_be_polled()) {
          nap = std::min(nap, Idler::kLongestNap);
        } else if (!awaits_work()) {
          nap = until_alarm(kLongestSleep);
        }
        edge_.wait(nap);
        return nap;
      }
    }
    nap = std::min(nap, Idler::kLongestNap);
    Idler::nap(nap);
    return nap;
  }

  unsigned receive(Time now) {
    if (WaitingEdge<EdgeType> && passes_for_the_reply_ > 0) {
      --passes_for_the_reply_;
      return 0;
    }
    if (!receiving_) [[unlikely]]
      return take_what_is_held(now);
    unsigned packets = 0;
    for (bool more = true; more;) {
      const Received received = edge_.receive(arrivals_, ledger_.frames);
      admit(std::span{arrivals_}.first(received.arrivals), now);
      packets += received.packets;
      more = received.packets == kBurst && packets < packets_per_pass();
    }
    return packets;
  }

  [[gnu::noinline]] unsigned take_what_is_held(Time now) {
    unsigned taken = 0;
    if constexpr (HoldingEdge<EdgeType>) {
      while (const unsigned count = edge_.hand_over(arrivals_, ledger_.frames)) {
        admit(std::span{arrivals_}.first(count), now);
        taken += count;
      }
    }
    return taken;
  }

  [[gnu::noinline]] void admit(std::span<Arrival> arrivals, Time now) {
    const Arrival* const end = arrivals.data() + arrivals.size();
    for (Arrival* next = arrivals.data(); next != end;) {
      if (Service* service = by_port_[next->service_port]) {
        const bool listed = service->has_queued();
        next = service->admit(edge_, next, end, now);
        if (!listed && service->has_queued()) with_queues_.push_back(service);
      } else {
        if (Message& stray = next->message; edge_.confirm(stray, ledger_.frames)) {
          ++ledger_.frames[Frame::kNoService];
          ledger_.last_stray = {next->sender, next->service_port, now};
          outbox_.release(stray.handle);
        }
        ++next;
      }
    }
  }

  unsigned stage_batches(Time now) {
    unsigned batches = 0;
    for (Service* service : with_queues_) batches += service->stage(edge_, now);
    std::erase_if(with_queues_, [](const Service* service) { return !service->has_queued(); });
    return batches;
  }

  unsigned exchange_with_hosts(Time now) {
    unsigned work = 0;
    for (RemoteHost& host : hosts_) {
      if (!host.exchange(now, ledger_)) continue;
      ++work;
      // Such an edge receives by a system call, which finished batches would wait for until the next pass.
      if constexpr (WaitingEdge<EdgeType>) host.exchange(now, ledger_);
    }
    return work;
  }

  /// A batch is collected only when the edge has room for its replies, and waits in its ring until then.
  /// Replies point into the rings, so they go to the edge before anything more is staged.
  unsigned collect_and_reply(Time now) {
    auto work = static_cast<unsigned>(outbox_.send_replies(edge_, now));
    edge_is_backed_up_ = false;
    for (std::size_t left = hosts_.size(); left > 0; --left) {
      RemoteHost& host = hosts_[turn_];
      unsigned batches = 0;
      while (host.has_finished() && !edge_is_backed_up_) {
        const unsigned collected = host.collect(outbox_.reply_room(edge_), now);
        outbox_.send_replies(edge_, now);
        batches += collected;
        edge_is_backed_up_ = collected == 0;
      }
      work += batches;
      // A host keeps its turn until it has had some of the room, so that none is starved of it.
      if (edge_is_backed_up_ && batches == 0) break;
      if (++turn_ == hosts_.size()) turn_ = 0;
      if (edge_is_backed_up_) break;
    }
    return work;
  }

  EdgeType& edge_;
  std::size_t turn_ = 0;  ///< The host whose batches are collected next.
  /// The last pass at most queued a few requests. Such a trickle must not keep the CPU from a worker that
  /// shares it.
  bool waits_for_workers_ = false;
  /// After a lone request, so many passes make no system call to receive: one to let a worker on this CPU
  /// run, and one to send its reply.
  unsigned passes_for_the_reply_ = 0;
  std::array<Arrival, kBurst> arrivals_{};
};

template <Edge EdgeType>
void Group<EdgeType>::run(Idle policy, const std::stop_token& stop) {
  // Apart, since a worker may share this CPU while the clients do not.
  Idler for_workers{policy, kLongestSleep};
  Idler for_clients{policy, kLongestSleep};
  for (Time now = Clock::now(); !stop.stop_requested();) {
    const bool worked = poll_once(now, [] { return Clock::now(); }) > 0;
    Duration slept{};
    if (worked && !waits_for_workers_) {
      for_workers.after_turn(true);
      for_clients.after_turn(true);
    } else if (policy != Idle::kPoll) {
      (awaits_work() ? for_workers : for_clients).after_turn(false, [&](Duration nap) {
        slept = sleep(nap);
      });
    }
    const Time began = std::exchange(now, Clock::now());
    ledger_.running += now - began;
    longest_pause_ = std::max(longest_pause_, now - began - slept);
    if (worked) ledger_.busy += now - began;
  }
}

}  // namespace margay::nf
