#include "top/overview.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/errors.hpp"
#include "control/messages.hpp"
#include "top/samples.hpp"

namespace margay::top {
namespace {

constexpr std::size_t kLongestHistory = 240;
constexpr std::array kFramesThatAreNoLoss{"arp", "ping", "neighbour", "group_query"};

bool only_grows(std::string_view name) {
  return name.ends_with("_total") || name.ends_with("_bucket") || name.ends_with("_count") ||
         name.ends_with("_sum") || name == "margay_uptime_seconds";
}

/// A reload that moves workers between hosts can lower these, so their fall is no restart.
bool may_start_again(std::string_view name) { return name.starts_with("margay_host_"); }

/// What the table of counters calls that metric. Empty if it has no place there.
std::string_view counter_in(std::string_view metric) {
  constexpr std::string_view kStart = "kernel_";
  constexpr std::string_view kEnd = "_total";
  if (metric == "state_resets_total") return "(state resets)";
  if (!metric.starts_with(kStart) || !metric.substr(kStart.size()).ends_with(kEnd)) return {};
  const std::string_view name = metric.substr(kStart.size(), metric.size() - kStart.size() - kEnd.size());
  return control::is_counter_name(name) ? name : std::string_view{};
}

/// Sorts samples into an overview, keeping the page's order, which is the config's.
class Sorter {
 public:
  void add(const Sample& sample, Counter counter) {
    const std::string_view name = sample.name.substr(sizeof "margay");
    if (const std::string service = sample.label("service"); !service.empty()) {
      add_to(named(overview.services, services_, service), name, sample, counter);
    } else if (const std::string queue = sample.label("queue"); !queue.empty()) {
      Lcore& lcore = named(overview.lcores, lcores_, queue);
      if (name == "group_requests_total") lcore.requests = counter;
      if (name == "lcore_seconds_total") lcore.running = counter;
      if (name == "lcore_busy_seconds_total") lcore.busy = counter;
      if (name == "lcore_longest_pause_seconds") lcore.longest_pause = sample.value;
    }
    if (name == "link_up")
      overview.links.push_back({sample.label("host"), sample.label("link"), sample.value > 0});
    if (name == "link_reconnections_total") {
      const auto link = std::ranges::find(overview.links, sample.label("host"), &Link::host);
      if (link != overview.links.end()) link->reconnections = counter;
    }
    if (name == "build_info") overview.version = sample.label("version");
    if (name == "ready") overview.ready = sample.value > 0;
    if (name == "port_missed_total") overview.lost_frames["missed"] = counter;
    if (name == "port_no_mbuf_total") overview.lost_frames["no_mbuf"] = counter;
    if (name == "other_frames_total") {
      const std::string kind = sample.label("kind");
      if (std::ranges::count(kFramesThatAreNoLoss, kind) == 0) overview.lost_frames[kind] = counter;
    }
  }

  Overview overview;

 private:
  using Index = std::unordered_map<std::string, std::size_t>;

  template <class Item>
  static Item& named(std::vector<Item>& items, Index& index, const std::string& name) {
    const auto [place, fresh] = index.try_emplace(name, items.size());
    if (fresh) items.emplace_back().name = name;
    return items[place->second];
  }

  static void add_to(Service& service, std::string_view name, const Sample& sample, Counter counter) {
    if (name == "requests_total") service.requests = counter;
    if (name == "replies_total") service.replies = counter;
    if (name == "one_way_total") service.one_way = counter;
    if (name == "dropped_total") service.dropped[sample.label("reason")] = counter;
    if (name == "batch_requests_count") service.batches = counter;
    if (name == "batch_requests_sum") service.batched = counter;
    if (name == "queued_requests") service.queued = sample.value;
    if (name == "workers") service.workers = sample.value;
    if (name == "workers_up") service.workers_up = sample.value;
    if (name == "workers_busy") service.workers_busy = sample.value;
    if (name == "service_stalled") service.stalled = sample.value > 0;
    if (name == "heaviest_sender_share") service.heaviest_share = sample.value;
    if (name.starts_with("host_") || name == "service_info")
      add_to(service.hosts[sample.label("host")], name, sample, counter);
    if (name.starts_with("peer_")) add_to(service.peers[sample.label("peer")], name, sample, counter);
    if (const std::string_view own = counter_in(name); !own.empty()) {
      Counter& sum = service.counters[std::string{own}];
      sum = {sum.total + counter.total, sum.rate + counter.rate};
    }
    if (const double bound = number_in(sample.label("le")); bound >= 0) {
      if (name == "queued_seconds_bucket") service.time_queued.at_most[bound] = counter.rate;
      if (name == "at_host_seconds_bucket") service.time_at_host.at_most[bound] = counter.rate;
    }
  }

  static void add_to(HostWork& work, std::string_view name, const Sample& sample, Counter counter) {
    if (name == "host_requests_total") work.requests = counter;
    if (name == "host_batches_total") work.batches = counter;
    if (name == "host_service_seconds_total") work.serving = counter;
    if (name == "host_in_flight") work.in_flight = sample.value;
    if (name == "host_oldest_seconds") work.oldest = sample.value;
    if (name == "host_overdue_workers") work.overdue_workers = sample.value;
    if (name == "host_set_aside") work.set_aside = sample.value > 0;
    if (name == "service_info") {
      work.backend = sample.label("backend");
      work.digest = sample.label("digest");
    }
  }

  static void add_to(Peer& peer, std::string_view name, const Sample& sample, Counter counter) {
    if (name == "peer_up") peer.up = sample.value > 0;
    if (name == "peer_questions_total") peer.questions = counter;
    if (name == "peer_open_questions") peer.open = sample.value;
    if (name == "peer_answers_total" && sample.label("result") != "found" &&
        sample.label("result") != "missing")
      peer.failure_rate += counter.rate;
  }

  Index services_;
  Index lcores_;
};

void extend(Trends& trends, double requests, double p99_queued, double p99_at_host) {
  for (const auto& [history, value] : {std::pair{&trends.requests, requests},
                                       {&trends.p99_queued, p99_queued},
                                       {&trends.p99_at_host, p99_at_host}}) {
    history->push_back(value);
    if (history->size() > kLongestHistory) history->pop_front();
  }
}

}  // namespace

double Distribution::quantile(double share) const {
  const double rank = at_most.empty() ? 0 : share * at_most.rbegin()->second;
  if (rank <= 0) return std::nan("");
  double floor = 0;
  double below = 0;
  for (const auto& [bound, count] : at_most) {
    if (std::isinf(bound)) break;
    if (count >= rank) return floor + (bound - floor) * (rank - below) / (count - below);
    floor = bound;
    below = count;
  }
  return floor;
}

void Watch::take(std::string_view page) {
  const std::vector<Sample> samples = parse_samples(page);
  const auto uptime = std::ranges::find(samples, "margay_uptime_seconds", &Sample::name);
  if (uptime == samples.end()) throw Error{"the page there is not margay-nf's /metrics"};
  const auto before = [&](const Sample& sample) {
    const auto found = counters_.find(std::string{sample.series});
    return found == counters_.end() ? 0 : found->second;
  };
  const auto shows_restart = [&](const Sample& sample) {
    return sample.value < before(sample) && !may_start_again(sample.name);
  };
  if (std::ranges::any_of(samples, shows_restart)) {
    counters_.clear();
    ++restarts_;
  }
  // The server's own clock, so that a slow scrape does not bend the rates.
  const double interval = uptime->value - before(*uptime);
  trouble_.clear();
  if (interval <= 0 && overview_) return;

  Sorter sorter;
  decltype(counters_) counters;
  for (const Sample& sample : samples) {
    const double growth = std::max(sample.value - before(sample), 0.0);
    sorter.add(sample, {sample.value, interval > 0 ? growth / interval : 0});
    if (only_grows(sample.name)) counters.emplace(sample.series, sample.value);
  }
  const bool since_start = counters_.empty();
  counters_ = std::move(counters);
  overview_ = std::move(sorter.overview);
  overview_->uptime = uptime->value;

  std::map<std::string, Trends> trends;
  for (const Service& service : overview_->services) {
    Trends& kept = trends[service.name] = std::move(trends_[service.name]);
    // A whole past in one mark would set the scale for the intervals after it.
    if (since_start) continue;
    extend(kept, service.requests.rate, service.time_queued.quantile(0.99),
           service.time_at_host.quantile(0.99));
  }
  trends_ = std::move(trends);
}

void Watch::miss(std::string cause) {
  trouble_ = std::move(cause);
  const double none = std::nan("");
  for (auto& [name, trends] : trends_) extend(trends, none, none, none);
}

}  // namespace margay::top
