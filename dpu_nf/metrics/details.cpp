#include "metrics/details.hpp"

namespace margay::nf {

std::vector<Metric> workers_page(const config::Config& config, const Reading& reading) {
  constexpr std::array kStates{"idle", "busy", "overdue", "set_aside", "paused", "down"};
  const auto metric = [](const char* name, MetricType type, const char* help) {
    return Metric{name, type, help, AtExit::kOmitted, {}};
  };
  Metric state = metric("margay_worker_state", MetricType::kGauge, "Always 1; the label has the state.");
  Metric in_flight = metric("margay_worker_in_flight", MetricType::kGauge, "Requests that the worker holds.");
  Metric oldest =
      metric("margay_worker_oldest_seconds", MetricType::kGauge, "How long it has held the oldest.");
  Metric requests =
      metric("margay_worker_requests_total", MetricType::kCounter, "Requests that it has finished.");
  Metric serving =
      metric("margay_worker_service_seconds_total", MetricType::kCounter, "The time that those took.");
  for (std::size_t group = 0; group < reading.workers.size(); ++group) {
    for (const WorkerReport& worker : reading.workers[group]) {
      Labels labels{{"service", config.services[worker.service].name},
                    {"host", config.hosts[worker.host].name},
                    {"queue", std::to_string(config.groups[group].queue)},
                    {"worker", std::to_string(worker.number)}};
      in_flight.series.push_back({labels, static_cast<double>(worker.in_flight)});
      oldest.series.push_back({labels, seconds(worker.oldest)});
      requests.series.push_back({labels, static_cast<double>(worker.requests)});
      serving.series.push_back({labels, seconds(worker.serving)});
      labels.emplace_back("state", kStates.at(static_cast<std::size_t>(worker.state)));
      state.series.push_back({std::move(labels), 1});
    }
  }
  return {std::move(state), std::move(in_flight), std::move(oldest), std::move(requests), std::move(serving)};
}

std::vector<Metric> senders_page(const config::Config& config, const Reading& reading) {
  Metric rates{"margay_sender_requests_per_second",
               MetricType::kGauge,
               "Of the heaviest addresses, from a sample.",
               AtExit::kOmitted,
               {}};
  Metric shares{"margay_sender_share",
                MetricType::kGauge,
                "Their shares of the service's requests.",
                AtExit::kOmitted,
                {}};
  const Ledger total = sum(reading.groups);
  for (std::size_t i = 0; i < config.services.size(); ++i) {
    const HeavySenders& senders = total.loads[i].senders;
    for (const HeavySenders::Sender& sender : senders.heaviest) {
      if (sender.per_second == 0) break;
      const Labels labels{{"service", config.services[i].name}, {"address", to_string(sender.address)}};
      rates.series.push_back({labels, sender.per_second});
      shares.series.push_back({labels, sender.per_second / senders.all_per_second});
    }
  }
  return {std::move(rates), std::move(shares)};
}

}  // namespace margay::nf
