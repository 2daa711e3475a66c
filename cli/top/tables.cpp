#include "top/tables.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace margay::top {
namespace {

using enum Shape;
using enum Tone;

/// Three digits and a unit, where each unit is a thousand times the last.
std::string scaled(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return fmt::format("{:.3g}{}", value < 1 ? std::round(value * 100) / 100 : value, *unit);
}

Cell amount(double value, Tone tone = kPlain) {
  if (!std::isfinite(value)) return {"-", kFaint};
  return {scaled(value, {"", "k", "M", "G", "T", "P"}), value > 0 ? tone : kFaint};
}

Cell whole(double value, Tone tone = kPlain) {
  return {fmt::format("{:.15g}", value), value > 0 ? tone : kFaint};
}

Cell time(double seconds) {
  if (!std::isfinite(seconds)) return {"-", kFaint};
  return seconds < 1e-6 ? Cell{"<1us"} : Cell{scaled(seconds * 1e6, {"us", "ms", "s"})};
}

/// How long the oldest has been held.
Cell time_held(double in_flight, double oldest) { return in_flight > 0 ? time(oldest) : Cell{"-", kFaint}; }

Cell graph(const History& history, Tone tone) { return {"", tone, {history.begin(), history.end()}}; }

std::string age(double seconds) {
  const auto total = static_cast<long>(std::min(seconds, 1e15));
  if (total >= 86400) return fmt::format("{}d {}h", total / 86400, total / 3600 % 24);
  if (total >= 3600) return fmt::format("{}h {}m", total / 3600, total / 60 % 60);
  return fmt::format("{}m {:02}s", total / 60, total % 60);
}

Table traffic(const Watch& watch) {
  Table table{{{"SERVICE", kName},
               {"REQ/S"},
               {"DONE/S"},
               {"DROP/S"},
               {"QUEUE"},
               {"BATCH"},
               {"WORKERS"},
               {"BUSY"},
               {"REQ/S TREND", kSparkline}},
              {}};
  for (const Service& service : watch.overview()->services) {
    double dropped = 0;
    for (const auto& [reason, counter] : service.dropped) dropped += counter.rate;
    const Tone health = service.workers_up == 0 || service.stalled.value_or(false) ? kBad
                        : service.workers_up < service.workers                     ? kWarning
                                                                                   : kGood;
    table.rows.push_back({{service.name, kStrong},
                          amount(service.requests.rate),
                          amount(service.replies.rate + service.one_way.rate),
                          amount(dropped, kBad),
                          amount(service.queued, kWarning),
                          amount(service.batched.rate / service.batches.rate),
                          {fmt::format("{:g}/{:g}", service.workers_up, service.workers), health},
                          whole(service.workers_busy),
                          graph(watch.trends(service).requests, kGood)});
  }
  return table;
}

Table latency(const Watch& watch) {
  Table table{{{"LATENCY", kName},
               {"QUEUE P50"},
               {"   P99"},
               {"HOST P50"},
               {"   P99"},
               {" P99.9"},
               {"QUEUE P99", kSparkline},
               {"HOST P99", kSparkline}},
              {}};
  for (const Service& service : watch.overview()->services) {
    const Trends& trends = watch.trends(service);
    table.rows.push_back({{service.name, kStrong},
                          time(service.time_queued.quantile(0.5)),
                          time(service.time_queued.quantile(0.99)),
                          time(service.time_at_host.quantile(0.5)),
                          time(service.time_at_host.quantile(0.99)),
                          time(service.time_at_host.quantile(0.999)),
                          graph(trends.p99_queued, kWarning),
                          graph(trends.p99_at_host, kGraph)});
  }
  return table;
}

Cell state_of(const Service& service, const HostWork& work, bool is_up) {
  if (!is_up) return {"down", kBad};
  if (service.stalled.value_or(false)) return {"stalled", kBad};
  if (work.overdue_workers > 0) return {"overdue", kBad};
  return work.set_aside ? Cell{"set_aside", kWarning} : Cell{"ok", kGood};
}

/// Its first digits, without the name of its algorithm.
Cell digest_of(const Service& service, const HostWork& work) {
  constexpr std::size_t kDigits = 8;
  if (work.digest.empty()) return {"-", kFaint};
  const bool differs = std::ranges::any_of(service.hosts, [&](const auto& other) {
    return !other.second.digest.empty() && other.second.digest != work.digest;
  });
  return {work.digest.substr(work.digest.find(':') + 1, kDigits), differs ? kWarning : kPlain};
}

Table work_at_hosts(const Overview& overview) {
  Table table{{{"WORK", kName},
               {"HOST", kWord},
               {"STATE", kWord},
               {"DONE/S"},
               {"PER REQ"},
               {"HELD"},
               {"OLDEST"},
               {"OVERDUE"},
               {"DIGEST", kWord},
               {"PER BATCH"}},
              {}};
  for (const Service& service : overview.services) {
    for (const auto& [host, work] : service.hosts) {
      const auto link = std::ranges::find(overview.links, host, &Link::host);
      table.rows.push_back({{service.name, kStrong},
                            {host},
                            state_of(service, work, link == overview.links.end() || link->up),
                            amount(work.requests.rate),
                            time(work.time_per_request()),
                            whole(work.in_flight),
                            time_held(work.in_flight, work.oldest),
                            whole(work.overdue_workers, kBad),
                            digest_of(service, work),
                            time(work.time_per_batch())});
    }
  }
  // What is amiss must not be what is scrolled out of sight.
  std::ranges::stable_partition(table.rows,
                                [](const std::vector<Cell>& row) { return row[2].tone != kGood; });
  return table;
}

Table none_if_empty(Table table) {
  if (table.rows.empty()) table.rows.emplace_back(table.columns.size()).front() = {"none", kFaint};
  return table;
}

Table workers(const std::vector<Worker>& workers) {
  Table table{{{"WORKERS", kName},
               {"HOST", kWord},
               {"QUEUE"},
               {"WORKER"},
               {"STATE", kWord},
               {"HELD"},
               {"OLDEST"},
               {"DONE"},
               {"PER REQ"}},
              {}};
  for (const Worker& worker : workers) {
    const Tone tone = worker.state == "overdue" || worker.state == "down" ? kBad
                      : worker.state == "idle" || worker.state == "busy"  ? kPlain
                                                                          : kWarning;
    table.rows.push_back({{worker.service, kStrong},
                          {worker.host},
                          {worker.queue},
                          {worker.number},
                          {worker.state, tone},
                          whole(worker.in_flight),
                          time_held(worker.in_flight, worker.oldest),
                          amount(worker.requests),
                          time(worker.time_per_request())});
  }
  return none_if_empty(std::move(table));
}

Table senders(const std::vector<Sender>& senders) {
  Table table{{{"SENDERS", kName}, {"ADDRESS", kWord}, {"REQ/S"}, {"SHARE"}}, {}};
  for (const Sender& sender : senders) {
    table.rows.push_back({{sender.service, kStrong},
                          {sender.address},
                          amount(sender.rate),
                          {fmt::format("{:.0f}%", std::min(sender.share, 1.0) * 100)}});
  }
  return none_if_empty(std::move(table));
}

Table drops(const Overview& overview) {
  struct Entry {
    std::string who, reason;
    Counter counter;
  };
  std::vector<Entry> entries;
  const auto add = [&](const std::string& who, const std::map<std::string, Counter>& by_reason) {
    for (const auto& [reason, counter] : by_reason) {
      if (counter.total > 0) entries.push_back({who, reason, counter});
    }
  };
  for (const Service& service : overview.services) add(service.name, service.dropped);
  add("(frames)", overview.lost_frames);
  std::ranges::stable_sort(entries, std::greater{}, [](const Entry& entry) { return entry.counter.rate; });

  Table table{{{"DROPS", kName}, {"REASON", kWord}, {"DROP/S"}, {"TOTAL"}}, {}};
  for (const auto& [who, reason, counter] : entries) {
    table.rows.push_back({{who, kStrong},
                          {reason, counter.rate > 0 ? kBad : kPlain},
                          amount(counter.rate, kBad),
                          whole(counter.total)});
  }
  return none_if_empty(std::move(table));
}

Table peers(const Overview& overview) {
  Table table{{{"PEERS", kName}, {"PEER", kWord}, {"STATE", kWord}, {"ASKED/S"}, {"FAIL/S"}, {"OPEN"}}, {}};
  for (const Service& service : overview.services) {
    for (const auto& [name, peer] : service.peers) {
      table.rows.push_back({{service.name, kStrong},
                            {name},
                            peer.up ? Cell{"up", kGood} : Cell{"down", kBad},
                            amount(peer.questions.rate),
                            amount(peer.failure_rate, kBad),
                            whole(peer.open)});
    }
  }
  return table;
}

Table counters(const Overview& overview) {
  Table table{{{"COUNTERS", kName}, {"COUNTER", kWord}, {"GROWTH/S"}, {"TOTAL"}}, {}};
  for (const Service& service : overview.services) {
    for (const auto& [name, counter] : service.counters)
      table.rows.push_back({{service.name, kStrong}, {name}, amount(counter.rate), whole(counter.total)});
  }
  return table;
}

Table links(std::vector<Link> links) {
  std::ranges::stable_sort(links, {}, &Link::up);
  Table table{{{"HOST", kName}, {"STATE", kWord}, {"LINK", kWord}}, {}};
  if (std::ranges::any_of(links, [](const Link& link) { return link.reconnections.has_value(); }))
    table.columns.push_back({"RECONNECTED"});
  for (const Link& link : links) {
    const Counter reconnections = link.reconnections.value_or(Counter{});
    table.rows.push_back({{link.host, kStrong},
                          link.up ? Cell{"up", kGood} : Cell{"down", kBad},
                          {link.kind},
                          whole(reconnections.total, reconnections.rate > 0 ? kBad : kWarning)});
  }
  return table;
}

Table lcores(const Overview& overview) {
  Table table{{{"LCORE", kName}, {"REQ/S"}, {"BUSY"}}, {}};
  const bool tells_pauses = !overview.lcores.empty() && overview.lcores.front().longest_pause;
  if (tells_pauses) table.columns.push_back({"LONGEST PAUSE"});
  table.columns.push_back({"", kBar});
  for (const Lcore& lcore : overview.lcores) {
    const double share = lcore.busy_share();
    const Tone tone = share < 0.7 ? kGood : share < 0.9 ? kWarning : kBad;
    table.rows.push_back(
        {{"queue " + lcore.name, kStrong},
         amount(lcore.requests.rate),
         std::isnan(share) ? Cell{"stuck", kBad} : Cell{fmt::format("{:.0f}%", share * 100)}});
    if (tells_pauses) table.rows.back().push_back(time(lcore.longest_pause.value_or(0)));
    table.rows.back().push_back({"", tone, {share}});
  }
  return table;
}

}  // namespace

std::vector<Line> heading(const std::string& address, const Watch& watch, const Details& details) {
  const std::optional<Overview>& overview = watch.overview();
  Line line{{" margay ", kStrong}, {address + "  "}};
  if (!watch.trouble().empty()) {
    line.push_back({"no contact", kBad});
    return {line, {{" " + watch.trouble(), kWarning}}};
  }
  if (!overview) {
    line.push_back({"connecting", kFaint});
    return {line};
  }
  line.push_back(overview->ready ? Span{"ready", kGood} : Span{"not ready", kBad});
  line.push_back({"  up " + age(overview->uptime)});
  if (watch.restarts() > 0) line.push_back({fmt::format("  restarted {}x", watch.restarts()), kWarning});
  line.push_back({"  version " + overview->version, kFaint});

  std::vector<Line> lines{line};
  std::vector<std::string> stalled;
  for (const Service& service : overview->services) {
    if (service.stalled.value_or(false)) stalled.push_back(service.name);
  }
  if (!stalled.empty())
    lines.push_back({{" stalled: the workers of " + listed(stalled) + " make no progress", kBad}});
  for (const std::string& trouble : details.troubles) lines.push_back({{" " + trouble, kWarning}});
  return lines;
}

std::vector<Table> tables(const Watch& watch, const Details& details) {
  const std::optional<Overview>& overview = watch.overview();
  if (!overview) return {};
  std::vector<Table> all{traffic(watch)};
  if (details.workers) all.push_back(workers(*details.workers));
  if (details.senders) all.push_back(senders(*details.senders));
  all.insert(all.end(), {latency(watch), drops(*overview), links(overview->links), lcores(*overview)});
  for (const Table& table : {work_at_hosts(*overview), peers(*overview), counters(*overview)}) {
    if (!table.rows.empty()) all.push_back(table);
  }
  if (watch.trouble().empty()) return all;
  for (Table& table : all) {
    for (auto& row : table.rows) {
      for (Cell& stale : row) stale.tone = kFaint;
    }
  }
  return all;
}

}  // namespace margay::top
