#include "workers/services.hpp"

#include "base/errors.hpp"
#include "workers/allotment.hpp"

namespace margay::host {

Services::Services(const config::Config& config, std::size_t host_index, Device& device,
                   const OnSetUp& on_set_up) {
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

  std::set<std::size_t> served;
  for (const config::Rings* rings : each_worker) served.insert(rings->service);
  runners = make_runners(config, host, served, device, on_set_up);

  region_bytes = counter_bytes(each_worker.size());
  rings_in_host_memory =
      host.link == config::LinkKind::kShm || host.rdma.rings_in == config::RingsIn::kPinned ||
      std::ranges::any_of(runners, [](const auto& each) { return each.second->needs_host_memory(); });
  std::map<const config::Rings*, unsigned> placed;
  for (const config::Rings* rings : each_worker) {
    const config::Service& service = config.services[rings->service];
    const std::unique_ptr<Runner>& runner = runners.at(rings->service);
    const ring::Shape shape = runner->shape();
    if (rings->bytes && *rings->bytes < ring::smallest_ring(shape)) {
      throw UsageError{"{}: `bytes` is {}, and a request or reply of service {} needs a ring of {}",
                       rings->where, *rings->bytes, service.name, ring::smallest_ring(shape)};
    }
    const std::optional<std::uint32_t> usual = runner->express_body();
    const bool express = usual && placed[rings]++ < service.express.workers;
    const ring::Access access{
        .slot_bytes = express ? ring::slot_bytes_for(shape, service.express.max_body_for(*usual), usual) : 0,
        .across_bus = device.on_gpu() && rings_in_host_memory && !runner->needs_host_memory()};
    workers.push_back(
        {rings->service, ring::place_rings(shape, rings->bytes, region_bytes, runner->usual_body(), access)});
  }
}

}  // namespace margay::host
