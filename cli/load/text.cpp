#include "load/text.hpp"

#include <unistd.h>

#include <cstdio>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "client/io.hpp"
#include "config/scalars.hpp"
#include "core/wire.hpp"

namespace margay::load {
namespace {

using client::time_text;

void print_columns(const auto&... cells) {
  fmt::print("{:>9} {:>9} {:>10} {:>10} {:>9} {:>9} {:>9} {:>9} {:>9}\n", cells...);
}

std::string rate_text(double rate) {
  return rate < 100 ? fmt::format("{:.3g}", rate) : fmt::format("{:.0f}", rate);
}

std::string body_sizes(const Bodies& bodies) {
  std::size_t least = bodies.request(0).size();
  std::size_t most = least;
  for (std::size_t i = 0; i < bodies.count(); ++i) {
    least = std::min(least, bodies.request(i).size());
    most = std::max(most, bodies.request(i).size());
  }
  return least == most ? fmt::format("{}-byte bodies", most)
                       : fmt::format("bodies of {} to {} bytes", least, most);
}

/// The table's columns of latency, after four others.
void print_times(const Histogram& times, const auto&... before) {
  const auto cell = [&](Duration time) { return times.count() > 0 ? time_text(time) : "-"; };
  print_columns(before..., cell(times.percentile(50)), cell(times.percentile(90)), cell(times.percentile(99)),
                cell(times.percentile(99.9)), cell(times.max()));
}

void print_extras(const Plan& plan, const Result& result) {
  if (result.queued.count() > 0) {
    print_times(result.queued, "", "", "", "queued");
    print_times(result.at_host, "", "", "", "at host");
    print_times(result.elsewhere, "", "", "", "elsewhere");
  }
  if (plan.extras.deadline && plan.target.awaits_reply()) {
    fmt::print("{:11}{} in time ({} a second), {} answered past the deadline\n", "", result.in_time(),
               rate_text(result.in_time_rate()), result.past_deadline + result.late);
  }
}

}  // namespace

std::string describe(const Plan& plan, const Bodies& bodies) {
  return fmt::format("{} framing, {}, {} arrivals, {} flow{}{}", client::name_of(plan.target.framing),
                     body_sizes(bodies), plan.poisson ? "Poisson" : "fixed", plan.flows,
                     plan.flows == 1 ? "" : "s",
                     plan.extras.deadline ? ", deadline " + time_text(*plan.extras.deadline) : "");
}

void print_heading(const Plan& plan, const Bodies& bodies) {
  fmt::print("{}: {}\n", client::name_of(plan.target), describe(plan, bodies));
  print_columns("rate", "replies/s", "sent", "ok", "median", "p90", "p99", "p99.9", "max");
  client::flush_output();
}

void print_row(const Plan& plan, const Result& result) {
  const Histogram& latency = result.latency;
  print_times(latency, rate_text(result.rate), rate_text(result.reply_rate()), result.sent, result.ok);
  print_extras(plan, result);

  std::vector<std::string> others;
  const auto mention = [&](std::uint64_t count, const std::string& what) {
    if (count > 0) others.push_back(fmt::format("{} {}", count, what));
  };
  for (const auto& [status, count] : result.failures) mention(count, client::name_of(status));
  mention(result.lost, "lost");
  mention(result.late, "late");
  mention(result.wrong, "wrong");
  mention(result.one_way, "one-way");
  mention(result.pending, "pending");
  mention(result.duplicates, "duplicate");
  mention(result.strays, "stray");
  if (result.interrupted) others.emplace_back("interrupted");
  if (!others.empty()) fmt::print("{:11}{}\n", "", listed(others));
  if (plan.target.framing == config::Framing::kRaw && !plan.target.is_connected() && result.lost > 0 &&
      latency.count() > 0) {
    fmt::print("{:11}raw replies have no id, so after a loss they may be timed against earlier requests\n",
               "");
  }
  client::flush_output();
}

void warn_of_generator(const Plan& plan, const Result& result) {
  const auto warn = [&](const std::string& text) {
    fmt::print(stderr, "warning: at {} a second, {}\n", rate_text(result.rate), text);
  };
  if (plan.extras.any() && result.ok == 0 && result.failures.contains(framing::Status::kBadRequest))
    warn(fmt::format("requests were refused as bad_request; {}", client::kExtrasHint));
  if (result.socket_error != 0) {
    const std::string peer = to_string(plan.target.address);
    warn(result.socket_error == ECONNREFUSED
             ? "requests were refused: nothing listened on " + peer + client::remedy_for_refusal(plan.target)
             : fmt::format("{} could not be reached: {}", peer, errno_text(result.socket_error)));
  }
  if (result.failed_connections > 0) {
    warn(fmt::format("{} of {} connections failed: {}", result.failed_connections, plan.flows,
                     result.connection_error));
    if (result.failed_connections == plan.flows) return;
  }
  const Duration lag = result.send_lag.percentile(99);
  if (!result.kept_rate() && result.sockets_filled && plan.target.is_connected()) {
    warn(
        fmt::format("the connections held requests back, and {} of {} were sent: the server or the link "
                    "takes only {} a second",
                    result.sent, plan.requests(result.rate), rate_text(result.sent_rate())));
  } else if (!result.kept_rate() && result.sockets_filled) {
    warn(
        fmt::format("the network held requests back, and {} of {} were sent: the link is full, or nothing "
                    "answers {} for {}",
                    result.sent, plan.requests(result.rate),
                    plan.target.address.address.is_v4() ? "ARP" : "neighbour discovery",
                    to_string(plan.target.address.address)));
  } else if (!result.kept_rate()) {
    warn(fmt::format("this generator could not keep the rate: it sent {} a second, {} late at the median{}",
                     rate_text(result.sent_rate()), time_text(result.send_lag.percentile(50)),
                     result.unsent > 0 ? fmt::format(", and gave up on {}", result.unsent) : ""));
  } else if (result.latency.count() > 0 && lag > result.latency.percentile(99) / 2) {
    warn(
        fmt::format("this generator sent 1% of requests {} or more late, which is much of the tail; "
                    "give it a core of its own, or raise --spin",
                    time_text(lag)));
  }
  if (result.socket_drops > 0) {
    warn(
        fmt::format("this generator's own sockets dropped {} replies, which count as lost; "
                    "raise --flows, or --receive-buffer and net.core.rmem_max",
                    result.socket_drops));
  }
}

ProgressBar::ProgressBar(const Plan& plan, std::size_t step)
    : plan_{plan}, step_{step}, on_terminal_{isatty(STDERR_FILENO) != 0} {}

ProgressBar::~ProgressBar() {
  if (on_terminal_) static_cast<void>(std::fputs("\r\033[K", stderr));
}

void ProgressBar::show(const Result& result) const {
  if (!on_terminal_) return;
  const std::uint64_t percent = result.sent * 100 / plan_.requests(result.rate);
  const std::string step = plan_.rates.size() > 1 ? fmt::format("{}/{} ", step_ + 1, plan_.rates.size()) : "";
  const std::string state = result.interrupted
                                ? fmt::format("waiting for {}; Ctrl-C stops", result.pending)
                                : fmt::format("{} ok, {} not", result.ok,
                                              result.sent - result.ok - result.pending - result.one_way);
  // Wrapping is off for the line, so that a narrow terminal cuts it.
  fmt::print(stderr, "\r\033[?7l{}[{:.<25}] {:3}%  {}\033[K\033[?7h", step, std::string(percent / 4, '#'),
             percent, state);
}

}  // namespace margay::load
