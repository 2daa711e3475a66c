#include "metrics/report.hpp"

#include <fmt/core.h>

namespace margay::nf {
namespace {

struct Reason {
  const char* name;
  const char* advice;  ///< Null for what is no cause for a warning.
};

constexpr std::array<Reason, Tally<Drop>::kSize> kReasons{{
    {"bad_request", "the header does not suit the service's `framing`, or the kernel refused the body"},
    {"too_large", "the datagram is longer than `max_request`"},
    {"busy", "the service holds its whole `backlog`; give it more workers"},
    {"no_host", "no host of the service is up, or the port gave them to a group with no ring for it"},
    {"host_lost", "the host went down while it held them"},
    {"timed_out", "there was no reply within `timeout`"},
    {"kernel_error", "the kernel failed, did not end the call, or asked for more than its reply room"},
    {"not_a_request", nullptr},
    {"not_allowed", "the source is outside `network.allow`, or is no single other machine"},
    {"reply_too_long",
     "a reply must fit eight frames, and under sockperf be no longer than its request (raise -m)"},
    {"tx_full", "the port's transmit queue is full"},
}};

constexpr std::array<const char*, Tally<Frame>::kSize> kFrameKinds{
    "arp", "ping", "malformed", "bad_checksum", "fragment", "truncated", "not_for_us", "no_service"};

}  // namespace

Ledger sum(std::span<const Ledger> groups) {
  Ledger total{groups.front().services.size()};
  for (const Ledger& group : groups) total.add(group);
  return total;
}

std::vector<std::string> ledger_lines(const config::Config& config, std::span<const Ledger> groups) {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view name, const std::string& labels, std::uint64_t value) {
    lines.push_back(fmt::format("margay_{}{} {}", name, labels.empty() ? "" : "{" + labels + "}", value));
  };

  const Ledger total = sum(groups);
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    const ServiceLedger& service = total.services[i];
    const std::string label = fmt::format(R"(service="{}")", config.services[i].name);
    add("requests_total", label, service.requests);
    add("replies_total", label, service.replies);
    add("one_way_total", label, service.one_way);
    for (std::size_t reason = 0; reason < kReasons.size(); ++reason) {
      if (const std::uint64_t count = service.dropped.counts[reason]; count > 0) {
        add("dropped_total", fmt::format(R"({},reason="{}")", label, kReasons[reason].name), count);
      }
    }
    add("in_flight", label, service.in_flight);
  }
  for (std::size_t i = 0; i < groups.size(); ++i) {
    std::uint64_t requests = 0;
    for (const ServiceLedger& service : groups[i].services) requests += service.requests;
    add("group_requests_total", fmt::format(R"(queue="{}")", config.groups[i].queue), requests);
  }
  for (std::size_t kind = 0; kind < kFrameKinds.size(); ++kind) {
    if (const std::uint64_t count = total.frames.counts[kind]; count > 0) {
      add("frames_total", fmt::format(R"(kind="{}")", kFrameKinds[kind]), count);
    }
  }
  add("work_requests_total", "", total.work_requests);
  add("doorbells_total", "", total.doorbells);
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
  }
  const auto warn_of = [&](Frame kind, std::string_view what) {
    if (const std::uint64_t count = after.frames[kind] - before.frames[kind]; count > 0) {
      lines.push_back(fmt::format("dropped {} {}", count, what));
    }
  };
  warn_of(Frame::kFragment,
          "IP fragment(s) that made no whole datagram: some were lost, overlapped, or were more than eight");
  warn_of(Frame::kTruncated,
          "datagram(s) that the port had cut short: net_af_packet does that to all that outgrow a frame, so "
          "use net_tap");
  warn_of(Frame::kBadChecksum,
          "frame(s) with a bad checksum: on a veth, set `ethtool -K DEV tx off` at the sender");
  return lines;
}

}  // namespace margay::nf
