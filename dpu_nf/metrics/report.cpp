#include "metrics/report.hpp"

#include <fmt/core.h>

#include "metrics/exposition.hpp"
#include "metrics/reasons.hpp"

namespace margay::nf {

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
      lines.push_back(fmt::format("service {} dropped {} request(s) as {}: {}", config.services[i].name,
                                  count, kReasons[reason].name, kReasons[reason].advice));
    }
    for (std::size_t reason = 0; reason < kClosings.size(); ++reason) {
      const std::uint64_t count = after.loads[i].connections.closed.counts[reason] -
                                  before.loads[i].connections.closed.counts[reason];
      if (count == 0 || kClosings[reason].advice == nullptr) continue;
      lines.push_back(fmt::format("service {} closed {} connection(s) as {}: {}", config.services[i].name,
                                  count, kClosings[reason].name, kClosings[reason].advice));
    }
  }
  const auto warn_of = [&](Frame kind, std::string_view what) {
    if (const std::uint64_t count = after.frames[kind] - before.frames[kind]; count > 0) {
      lines.push_back(fmt::format("dropped {} {}", count, what));
    }
  };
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
