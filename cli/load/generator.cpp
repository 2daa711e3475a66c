#include "load/generator.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>

#include <deque>
#include <random>
#include <utility>

#include "base/errors.hpp"
#include "base/program.hpp"
#include "load/flows.hpp"
#include "load/tracker.hpp"

namespace margay::load {
namespace {

constexpr Duration kTick = std::chrono::milliseconds{100};
/// How long to leave a socket that took nothing.
constexpr Duration kBackOff = std::chrono::microseconds{50};

std::unique_ptr<Flows> open_flows(const Plan& plan, Result& result) {
  constexpr std::size_t kOtherFiles = 16;
  const std::size_t needed = plan.flows * (plan.target.transport == client::Transport::kRdma ? 2 : 1);
  rlimit files{};
  checked(getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  if (files.rlim_max < needed + kOtherFiles) {
    throw Error{"{} flows need {} sockets, but the limit on open files is {}; raise `ulimit -Hn`", plan.flows,
                needed, files.rlim_max};
  }
  files.rlim_cur = files.rlim_max;
  checked(setrlimit(RLIMIT_NOFILE, &files), "raise the limit on open files");
  return plan.target.is_connected() ? open_connection_flows(plan, result) : open_datagram_flows(plan, result);
}

/// When each request is due, from the start.
class Arrivals {
 public:
  Arrivals(const Plan& plan, double rate) : poisson_{plan.poisson}, gap_ns_{1e9 / rate}, random_{plan.seed} {}

  Duration next() {
    gaps_ += poisson_ ? exponential_(random_) : 1;
    return Duration{std::llround(gaps_ * gap_ns_)};
  }

 private:
  bool poisson_;
  double gap_ns_;
  double gaps_ = 0;
  std::mt19937_64 random_;
  std::exponential_distribution<double> exponential_;
};

class Generator {
 public:
  Generator(const Plan& plan, const Bodies& bodies, Result& result)
      : plan_{plan},
        bodies_{bodies},
        result_{result},
        planned_{plan.requests(result.rate)},
        arrivals_{plan, result.rate},
        flows_{open_flows(plan, result)},
        tracker_{plan, bodies, result} {}

  void run(const std::function<void(const Result&)>& on_tick) {
    const Flows::Receiver receiver = [this](std::size_t flow, std::string_view message, Time now) {
      if (tracker_.received(flow, message, now)) result_.elapsed = now - start_;
    };
    start_ = Clock::now();
    look_ahead();
    Time next_tick = start_ + kTick;
    while (!due_.empty() || result_.pending > 0) {
      const Time now = Clock::now();
      refusals_ = send_due(now) ? 0 : refusals_ + 1;
      const bool heard = flows_->receive(receiver);
      tracker_.expire(now);
      if (now >= next_tick) {
        next_tick = now + kTick;
        if (wait_for_stop_signal(Duration::zero())) {
          if (std::exchange(result_.interrupted, true)) break;
          due_.clear();
        }
        give_up_if_far_behind(now);
        abandon_failed_connections();
        on_tick(result_);
      }
      if (!heard) rest_until(refusals_ > 0 ? now + back_off() : next_work(next_tick));
    }
    // What is still in the sockets is late or a duplicate. The bound is for a target that never stops.
    for (const Time end = Clock::now() + kTick; flows_->receive(receiver) && Clock::now() < end;) {
    }
    if (wait_for_stop_signal(Duration::zero())) result_.interrupted = true;
    flows_->finish(receiver);
  }

 private:
  void look_ahead() {
    while (due_.size() < Flows::kBurst && result_.sent + due_.size() < planned_) {
      due_.push_back(start_ + arrivals_.next());
    }
  }

  /// Requests that are due together share a flow, and so a system call. False if it took none of them.
  bool send_due(Time now) {
    std::size_t count = 0;
    for (; count < due_.size() && due_[count] <= now; ++count) {
      const std::uint64_t number = result_.sent + count;
      const std::string_view body = bodies_.request(number);
      burst_[count] = {client::request_header(plan_.target, tracker_.id_of(number), body.size(),
                                              plan_.target.one_way, plan_.extras),
                       body};
    }
    if (count == 0) return true;
    const std::optional<std::size_t> flow = flows_->next();
    if (!flow) {
      give_up();
      return true;
    }
    count = flows_->send(*flow, std::span{burst_}.first(count));
    if (count == 0) return false;
    for (; count > 0; --count, due_.pop_front()) tracker_.sent(*flow, due_.front(), now);
    result_.elapsed = result_.sending = now - start_;
    look_ahead();
    return true;
  }

  /// So that a rate out of reach does not run on and on.
  void give_up_if_far_behind(Time now) {
    const double overtime = seconds(now - start_) - static_cast<double>(planned_) / result_.rate;
    if (!due_.empty() && overtime >= 1 && seconds(now - due_.front()) >= 1) give_up();
  }

  void give_up() {
    result_.unsent = planned_ - result_.sent;
    due_.clear();
  }

  void abandon_failed_connections() {
    if (std::exchange(abandoned_, result_.failed_connections) == result_.failed_connections) return;
    tracker_.abandon([this](std::size_t flow) { return flows_->has_ended(flow); });
  }

  /// It doubles each time that every flow has refused, or the generator would take a slow server's CPU.
  [[nodiscard]] Duration back_off() const {
    constexpr std::uint64_t kMostDoublings = 8;
    return kBackOff * (1 << std::min<std::uint64_t>(refusals_ / plan_.flows, kMostDoublings));
  }

  [[nodiscard]] Time next_work(Time next_tick) const {
    if (!due_.empty()) return std::min(next_tick, due_.front() - plan_.spin);
    return result_.pending > 0 ? next_tick : start_;
  }

  void rest_until(Time time) {
    const Duration rest = time - Clock::now();
    if (rest > Duration::zero()) flows_->wait(rest);
  }

  const Plan& plan_;
  const Bodies& bodies_;
  Result& result_;
  const std::uint64_t planned_;
  Arrivals arrivals_;
  std::unique_ptr<Flows> flows_;
  Tracker tracker_;
  Time start_;
  std::deque<Time> due_;  ///< Of the next requests, a burst's worth; empty once the sending is over.
  std::array<Flows::Request, Flows::kBurst> burst_;
  std::uint64_t refusals_ = 0;   ///< Turns in a row in which a flow took nothing.
  std::uint64_t abandoned_ = 0;  ///< The failed connections whose requests are counted as lost.
};

}  // namespace

Result generate(const Plan& plan, const Bodies& bodies, double rate,
                const std::function<void(const Result&)>& on_tick) {
  prctl(PR_SET_TIMERSLACK, 1UL);  // Or every sleep may last 50 us longer.
  Result result;
  result.rate = rate;
  Generator{plan, bodies, result}.run(on_tick);
  return result;
}

}  // namespace margay::load
