#include "group/streams.hpp"

#include "edge/rdma/rdma_edge.hpp"
#include "edge/tcp/tcp_edge.hpp"
#include "group/listeners.hpp"

namespace margay::nf {

Streams::Streams() = default;
Streams::~Streams() = default;

std::unique_ptr<Streams> Streams::make(const config::Config& config, const config::Group& group,
                                       Listeners& listeners, std::deque<Service>& services, Ledger& ledger) {
  auto streams = std::make_unique<Streams>();
  std::vector<Connections*>& by_service = streams->by_service_;
  by_service.resize(services.size());
  for (const config::Rings& rings : group.rings) {
    const std::size_t index = rings.service;
    const config::Service& service = config.services[index];
    if (!service.takes_connections() || by_service[index] != nullptr) continue;
    streams->served_.push_back(
        {&services[index],
         std::make_unique<Connections>(service, services[index], ledger.loads[index].connections)});
    by_service[index] = streams->served_.back().connections.get();
    if (service.tcp_port && !streams->tcp_)
      streams->tcp_ =
          std::make_unique<TcpEdge>(std::move(listeners.tcp[group.queue]), listeners.doors, by_service);
    if (service.rdma_port && listeners.rdma && !streams->rdma_)
      streams->rdma_ = std::make_unique<RdmaEdge>(listeners.rdma->mail_of(group.queue), by_service);
  }
  return streams->served_.empty() ? nullptr : std::move(streams);
}

unsigned Streams::receive(Time now, std::vector<Service*>& with_queues) {
  if (phase_ == Phase::kWaiting) return 0;
  // Until a client connects, datagrams pay for a system call only once a millisecond.
  if (tcp_ && (std::exchange(look_for_clients_, false) || tcp_->has_clients())) tcp_->poll(now);
  rdma_moved_ = rdma_ && rdma_->poll(now);
  unsigned messages = 0;
  for (const auto& [service, connections] : served_) {
    if (connections->empty()) continue;
    const bool listed = service->has_queued();
    messages += connections->take_input(now);
    if (!listed && service->has_queued()) with_queues.push_back(service);
  }
  return messages;
}

bool Streams::send() {
  bool moved = std::exchange(rdma_moved_, false);
  for (const Served& each : served_) moved |= each.connections->give_output();
  return moved;
}

void Streams::keep_house(Time now, bool receiving) {
  if (receiving && phase_ == Phase::kWaiting) phase_ = Phase::kServing;
  if (!receiving && phase_ == Phase::kServing) {
    phase_ = Phase::kDraining;
    if (tcp_) tcp_->stop_listening();
    if (rdma_) rdma_->stop_listening();
    for (const Served& each : served_) each.connections->drain();
  }
  look_for_clients_ = true;
  for (const Served& each : served_) each.connections->keep_house(now);
  if (rdma_) rdma_->keep_house(now);
}

bool Streams::has_connections() const {
  return std::ranges::any_of(served_, [](const Served& each) { return !each.connections->empty(); });
}

int Streams::descriptor() const { return tcp_ ? tcp_->descriptor() : -1; }

bool Streams::must_be_polled() const { return rdma_ && rdma_->has_clients(); }

}  // namespace margay::nf
