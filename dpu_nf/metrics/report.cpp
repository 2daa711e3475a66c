#include "metrics/report.hpp"

#include <fmt/core.h>

#include "base/errors.hpp"
#include "metrics/exposition.hpp"
#include "metrics/reasons.hpp"

namespace margay::nf {
namespace {

void warn_of_peers(const config::Service& service, const ServiceLoad& before, const ServiceLoad& after,
                   std::vector<std::string>& lines) {
  for (std::size_t i = 0; i < after.peers.size(); ++i) {
    const PeerLedger& now = after.peers[i];
    const PeerLedger earlier = before.peers.empty() ? PeerLedger{.up = true} : before.peers[i];
    const std::string who = fmt::format("peer {} of service {}", service.peers[i].name, service.name);
    if (!now.up && now.trouble != nullptr && (earlier.up || earlier.trouble != now.trouble)) {
      lines.push_back(fmt::format("{}, at {}, is down: {}{}", who, to_string(service.peers[i].address),
                                  now.trouble, now.error == 0 ? "" : ": " + errno_text(now.error)));
    }
    for (std::size_t result = 0; result < kHeard.size(); ++result) {
      const std::uint64_t count = now.heard.counts[result] - earlier.heard.counts[result];
      if (count == 0 || kHeard[result].advice == nullptr) continue;
      lines.push_back(fmt::format("{} failed {} question(s) as {}: {}", who, count, kHeard[result].name,
                                  kHeard[result].advice));
    }
  }
  if (const std::uint64_t count = after.ticks.dropped.sum() - before.ticks.dropped.sum(); count > 0) {
    lines.push_back(
        fmt::format("service {} lost {} tick(s): the one before had not ended, the kernel failed, or the "
                    "reply could not be sent",
                    service.name, count));
  }
}

/// Empty if the sender is unknown.
std::string naming(const Witness& witness) {
  if (witness.at == Time::min() || witness.sender == IpEndpoint{}) return {};
  return fmt::format(" (such as one from {})", to_string(witness.sender));
}

/// Names a host that has stopped, or else one that has a worker which has.
std::optional<std::string> stoppage(const config::Config& config, std::size_t service,
                                    const ServiceLoad& load) {
  const Duration patience = std::min<Duration>(config.services[service].timeout, std::chrono::seconds{1});
  const Time now = Clock::now();
  for (const HostLoad& host : load.hosts) {
    if (const Duration silence = std::min(host.oldest, now - host.finished_at); silence >= patience) {
      return fmt::format("host {} has held a batch for {:.1f} s, and has finished none meanwhile",
                         config.hosts[host.host].name, seconds(silence));
    }
  }
  for (const HostLoad& host : load.hosts) {
    // Under overload a sound worker may be overdue as well, but not by so much.
    if (host.overdue_workers > 0 && host.oldest > config.services[service].timeout + patience) {
      return fmt::format("host {} has {} overdue worker(s), of which one has held a batch for {:.1f} s",
                         config.hosts[host.host].name, host.overdue_workers, seconds(host.oldest));
    }
  }
  return std::nullopt;
}

/// More workers are no remedy for those that have stopped, or for one client that floods them.
std::string advice_for(Drop reason, const config::Config& config, std::size_t service,
                       const ServiceLoad& load) {
  std::string advice = kReasons[static_cast<std::size_t>(reason)].advice;
  if (reason != Drop::kBusy && reason != Drop::kTimedOut && reason != Drop::kDeadlinePassed) return advice;
  if (const std::optional<std::string> stopped = stoppage(config, service, load))
    return *stopped + "; its kernel is stuck or too slow, so see that host's log";
  if (const HeavySenders& senders = load.senders;
      senders.share_of_heaviest() > 0.5 && senders.heaviest[1].per_second > 0) {
    advice += fmt::format(". {} sends {:.0f}% of its requests, which `rate_limit` would curb",
                          to_string(senders.heaviest[0].address), 100 * senders.share_of_heaviest());
  }
  return advice;
}

}  // namespace

std::vector<std::string> ledger_lines(const config::Config& config, const Reading& reading) {
  std::vector<std::string> lines;
  for (const Metric& metric : catalogue(config, reading)) {
    if (metric.at_exit == AtExit::kOmitted) continue;
    for (const Series& series : metric.series) {
      if (metric.at_exit == AtExit::kUnlessZero && series.value == 0) continue;
      lines.push_back(sample_line(metric.name, series.labels, series.value));
    }
  }
  return lines;
}

std::vector<std::string> drop_warnings(const config::Config& config, const Ledger& before,
                                       const Ledger& after) {
  std::vector<std::string> lines;
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    for (std::size_t reason = 0; reason < kReasons.size(); ++reason) {
      const std::uint64_t count =
          after.services[i].dropped.counts[reason] - before.services[i].dropped.counts[reason];
      if (count == 0 || kReasons[reason].advice == nullptr) continue;
      lines.push_back(fmt::format("service {} dropped {} request(s) as {}: {}{}", config.services[i].name,
                                  count, kReasons[reason].name,
                                  advice_for(static_cast<Drop>(reason), config, i, after.loads[i]),
                                  naming(after.loads[i].last_drops[reason])));
    }
    for (std::size_t reason = 0; reason < kClosings.size(); ++reason) {
      const std::uint64_t count = after.loads[i].connections.closed.counts[reason] -
                                  before.loads[i].connections.closed.counts[reason];
      if (count == 0 || kClosings[reason].advice == nullptr) continue;
      lines.push_back(fmt::format("service {} closed {} connection(s) as {}: {}", config.services[i].name,
                                  count, kClosings[reason].name, kClosings[reason].advice));
    }
    if (after.loads[i].stalled && !before.loads[i].stalled)
      lines.push_back(
          fmt::format("service {} is not ready: its workers make no progress", config.services[i].name));
    warn_of_peers(config.services[i], before.loads[i], after.loads[i], lines);
  }
  const auto warn_of = [&](Frame kind, std::string_view what) {
    if (const std::uint64_t count = after.frames[kind] - before.frames[kind]; count > 0) {
      lines.push_back(fmt::format("dropped {} {}", count, what));
    }
  };
  warn_of(Frame::kNoService,
          fmt::format("datagram(s) for a UDP port that no service has, the last for port {} from {}",
                      after.last_stray.to_port, to_string(after.last_stray.sender)));
  warn_of(Frame::kFragment,
          "IP fragment(s) that made no whole datagram: lost, repeated, overlapping, or more than eight");
  warn_of(
      Frame::kTruncated,
      "datagram(s) that the port had cut short: net_af_packet does that to IPv4's that outgrow a frame, so "
      "use net_tap");
  warn_of(Frame::kTooBig,
          "ICMP message(s) that a reply was too big for a router: lower `network.mtu` to the smallest on the "
          "way");
  warn_of(Frame::kNoNextHop,
          "result(s) for a `reply_to` whose MAC address is unknown: the collector, or `network.gateway` if "
          "it lies beyond that, does not answer ARP or neighbour discovery");
  warn_of(Frame::kBadChecksum,
          "frame(s) with a bad checksum: on a veth, set `ethtool -K DEV tx off` at the sender");
  return lines;
}

}  // namespace margay::nf
