#include "top/details.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "top/samples.hpp"

namespace margay::top {

std::vector<Worker> parse_workers(std::string_view page) {
  std::vector<Worker> workers;
  std::map<std::array<std::string, 4>, std::size_t> places;
  for (const Sample& sample : parse_samples(page)) {
    if (!sample.name.starts_with("margay_worker_")) continue;
    const std::array key{sample.label("service"), sample.label("host"), sample.label("queue"),
                         sample.label("worker")};
    const auto [place, fresh] = places.try_emplace(key, workers.size());
    if (fresh) workers.push_back({key[0], key[1], key[2], key[3], ""});
    Worker& worker = workers[place->second];
    if (sample.name == "margay_worker_state") worker.state = sample.label("state");
    if (sample.name == "margay_worker_in_flight") worker.in_flight = sample.value;
    if (sample.name == "margay_worker_oldest_seconds") worker.oldest = sample.value;
    if (sample.name == "margay_worker_requests_total") worker.requests = sample.value;
    if (sample.name == "margay_worker_service_seconds_total") worker.serving = sample.value;
  }
  std::ranges::stable_sort(workers, std::greater{}, &Worker::oldest);
  return workers;
}

std::vector<Sender> parse_senders(std::string_view page) {
  std::vector<Sender> senders;
  std::map<std::array<std::string, 2>, std::size_t> places;
  for (const Sample& sample : parse_samples(page)) {
    if (!sample.name.starts_with("margay_sender_")) continue;
    const std::array key{sample.label("service"), sample.label("address")};
    const auto [place, fresh] = places.try_emplace(key, senders.size());
    if (fresh) senders.push_back({key[0], key[1]});
    if (sample.name == "margay_sender_requests_per_second") senders[place->second].rate = sample.value;
    if (sample.name == "margay_sender_share") senders[place->second].share = sample.value;
  }
  std::ranges::stable_sort(senders, std::greater{}, &Sender::rate);
  return senders;
}

}  // namespace margay::top
