#include "workers/workers.hpp"

#include "base/errors.hpp"

namespace margay::host {
namespace {

constexpr Duration kStartLimit = std::chrono::seconds{10};
constexpr Duration kParkLimit = std::chrono::milliseconds{500};
constexpr Duration kExitLimit = std::chrono::seconds{5};

}  // namespace

Workers::Workers(const config::Config& config, std::size_t host_index, std::unique_ptr<Backend> backend)
    : link_{config.hosts[host_index].link},
      watch_{config.hosts[host_index].stuck_after},
      backend_{std::move(backend)} {
  const std::vector<Crew> crews = build_berths(config, host_index);
  try {
    backend_->start(crews);
    const Time deadline = Clock::now() + kStartLimit;
    for (const Berth& berth : berths_) {
      if (const Berth::Worker* absent = berth.straggler_at(deadline)) {
        require_running();
        throw Error{
            "a worker of service {} did not start; use fewer workers, or a GPU that runs nothing else",
            absent->service};
      }
    }
  } catch (...) {
    stop_or_abandon();
    throw;
  }
}

std::vector<Workers::Place> Workers::plan(const config::Config& config, std::size_t host_index,
                                          std::uint64_t& end) {
  const config::Host& host = config.hosts[host_index];
  std::vector<const config::Rings*> each_worker;
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) {
      if (rings.host == host_index) each_worker.insert(each_worker.end(), rings.count, &rings);
    }
  }
  if (each_worker.empty()) {
    throw UsageError{"{}: no ring is on host {}; add one to `groups`", host.where, host.name};
  }

  end = counter_bytes(each_worker.size());
  std::vector<Place> places;
  for (const config::Rings* rings : each_worker) {
    const config::Service& service = config.services[rings->service];
    if (!instances_->contains(rings->service)) {
      instances_->emplace(rings->service, instantiate(config, host, service, *backend_));
    }
    const ring::Shape& shape = instances_->at(rings->service).shape;
    if (rings->bytes && *rings->bytes < ring::smallest_ring(shape)) {
      throw UsageError{"{}: `bytes` is {}, and a reply of service {} needs a ring of {}", rings->where,
                       *rings->bytes, service.name, ring::smallest_ring(shape)};
    }
    places.push_back({rings->service, ring::place_rings(shape, rings->bytes, end)});
  }
  return places;
}

std::vector<Crew> Workers::build_berths(const config::Config& config, std::size_t host_index) {
  std::uint64_t region_bytes = 0;
  const std::vector<Place> places = plan(config, host_index, region_bytes);
  const config::Host& host = config.hosts[host_index];
  const unsigned berths = host.max_dpus;
  const bool in_host_memory =
      link_ == config::LinkKind::kShm || host.rdma.rings_in == config::RingsIn::kPinned;
  const Region mail = backend_->make_host_region(berths * places.size() * sizeof(detail::Mailbox));

  std::vector<Crew> crews;
  std::map<std::size_t, std::size_t> crew_of_service;
  for (const auto& [service, instance] : *instances_) {
    crew_of_service[service] = crews.size();
    crews.push_back(
        {config.services[service].name, instance.kernel, instance.object.get(), instance.needs.threads, {}});
  }

  for (const auto& [service, layout] : places) offers_.push_back({config.services[service].name, layout});

  std::size_t mailbox = 0;
  while (berths_.size() < berths) {
    Berth& berth = berths_.emplace_back();
    berth.region =
        in_host_memory ? backend_->make_host_region(region_bytes) : backend_->make_rdma_region(region_bytes);
    for (const auto& [service, layout] : places) {
      Crew& crew = crews[crew_of_service[service]];
      detail::WorkerSpec spec = make_spec(instances_->at(service), layout, *backend_);
      spec.region = berth.region.for_workers;
      spec.mailbox = reinterpret_cast<detail::Mailbox*>(mail.for_workers) + mailbox;
      spec.index = static_cast<std::uint32_t>(crew.specs.size());
      spec.naps = config.idle == Idle::kAdaptive ? 1 : 0;
      crew.specs.push_back(spec);
      MailboxWriter writer{reinterpret_cast<detail::Mailbox*>(mail.for_host)[mailbox++]};
      writer.order(detail::Order::kPark);  // Its acknowledgement shows that the worker runs.
      berth.workers.push_back({crew.service, writer});
    }
    for (const Berth::Worker& worker : berth.workers) watch_.add(worker.service, worker.mailbox);
  }
  return crews;
}

Loan Workers::lend(const control::Ask& ask) {
  const Allotment allotment = allot(offers_, ask, link_);
  const Time deadline = Clock::now() + kParkLimit;
  const Berth::Worker* busy = nullptr;
  for (Berth& berth : berths_) {
    if (berth.taken.exchange(true)) continue;
    // A worker that is still on its last DPU's request would write that connection's counter.
    busy = berth.straggler_at(deadline);
    if (busy == nullptr) return Loan{berth, allotment};
    berth.taken = false;
  }
  if (busy != nullptr)
    throw Error{"a worker of service {} is still busy with an earlier DPU's request", busy->service};
  throw Error{"the host already serves {} DPU(s); stop one, or raise `max_dpus`", berths_.size()};
}

void Workers::require_running() {
  if (const std::optional<Fault> fault = backend_->fault()) throw Error{"{}", watch_.explain(*fault)};
}

bool Workers::exit_within(Duration limit) {
  for (Berth& berth : berths_) {
    for (Berth::Worker& worker : berth.workers) worker.mailbox.order(detail::Order::kExit);
  }
  return backend_->join(Clock::now() + limit);
}

void Workers::stop() {
  const bool exited = exit_within(kExitLimit);
  require_running();
  if (exited) return;
  const std::string stuck = watch_.services_inside();
  if (stuck.empty()) throw Error{"the workers did not exit in {:g} s", seconds(kExitLimit)};
  throw Error{"a worker of service {} is stuck in its kernel, and ends with the process", stuck};
}

void Workers::stop_or_abandon() noexcept {
  // A batch that still runs here is why the host is failing, so it is not waited for long.
  if (exit_within(watch_.services_inside().empty() ? kExitLimit : kLookInterval)) return;
  // Freeing the code or memory of a running worker would hang or crash.
  [[maybe_unused]] const auto* kept_instances = instances_.release();
  [[maybe_unused]] const auto* kept_backend = backend_.release();
}

}  // namespace margay::host
