#include "top/json.hpp"

#include <nlohmann/json.hpp>

namespace margay::top {
namespace {

using Json = nlohmann::ordered_json;  // It writes null for what is not a number.

Json json_of(const Counter& counter) { return {{"total", counter.total}, {"rate", counter.rate}}; }

Json json_of(const Distribution& times) {
  return {{"p50", times.quantile(0.5)}, {"p99", times.quantile(0.99)}, {"p99.9", times.quantile(0.999)}};
}

Json json_of(const Peer& peer) {
  return {{"up", peer.up},
          {"questions", json_of(peer.questions)},
          {"failure_rate", peer.failure_rate},
          {"open", peer.open}};
}

Json json_of(const HostWork& work) {
  const auto text_or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"requests", json_of(work.requests)},
          {"seconds_per_request", work.time_per_request()},
          {"seconds_per_batch", work.time_per_batch()},
          {"in_flight", work.in_flight},
          {"oldest_seconds", work.oldest},
          {"overdue_workers", work.overdue_workers},
          {"set_aside", work.set_aside},
          {"backend", text_or_null(work.backend)},
          {"digest", text_or_null(work.digest)}};
}

template <class Item>
Json json_of(const std::map<std::string, Item>& items) {
  Json json = Json::object();
  for (const auto& [name, item] : items) json[name] = json_of(item);
  return json;
}

Json or_null(const auto& optional) { return optional ? Json(*optional) : Json(); }

Json json_of(const Service& service) {
  return {{"name", service.name},
          {"stalled", or_null(service.stalled)},
          {"requests", json_of(service.requests)},
          {"replies", json_of(service.replies)},
          {"one_way", json_of(service.one_way)},
          {"dropped", json_of(service.dropped)},
          {"queued", service.queued},
          {"mean_batch", service.batched.rate / service.batches.rate},
          {"workers", service.workers},
          {"workers_up", service.workers_up},
          {"workers_busy", service.workers_busy},
          {"queued_seconds", json_of(service.time_queued)},
          {"at_host_seconds", json_of(service.time_at_host)},
          {"heaviest_sender_share", or_null(service.heaviest_share)},
          {"hosts", json_of(service.hosts)},
          {"peers", json_of(service.peers)},
          {"counters", json_of(service.counters)}};
}

Json json_of(const Link& link) {
  return {{"host", link.host},
          {"link", link.kind},
          {"up", link.up},
          {"reconnections", link.reconnections ? json_of(*link.reconnections) : Json()}};
}

Json json_of(const Lcore& lcore) {
  return {{"queue", lcore.name},
          {"requests", json_of(lcore.requests)},
          {"busy_share", lcore.busy_share()},
          {"longest_pause_seconds", or_null(lcore.longest_pause)}};
}

Json json_of(const Worker& worker) {
  return {{"service", worker.service},
          {"host", worker.host},
          {"queue", worker.queue},
          {"worker", worker.number},
          {"state", worker.state},
          {"in_flight", worker.in_flight},
          {"oldest_seconds", worker.oldest},
          {"requests", worker.requests},
          {"seconds_per_request", worker.time_per_request()}};
}

Json json_of(const Sender& sender) {
  return {{"service", sender.service},
          {"address", sender.address},
          {"rate", sender.rate},
          {"share", sender.share}};
}

template <class Item>
Json json_of(const std::vector<Item>& items) {
  Json json = Json::array();
  for (const Item& item : items) json.push_back(json_of(item));
  return json;
}

}  // namespace

std::string json_text(const std::string& address, const Overview& overview, const Details& details) {
  const Json document{{"target", address},
                      {"version", overview.version},
                      {"uptime_seconds", overview.uptime},
                      {"ready", overview.ready},
                      {"services", json_of(overview.services)},
                      {"links", json_of(overview.links)},
                      {"lcores", json_of(overview.lcores)},
                      {"lost_frames", json_of(overview.lost_frames)},
                      {"workers", details.workers ? json_of(*details.workers) : Json()},
                      {"senders", details.senders ? json_of(*details.senders) : Json()},
                      {"troubles", details.troubles}};
  return document.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

}  // namespace margay::top
