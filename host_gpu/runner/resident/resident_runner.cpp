#include "runner/resident/resident_runner.hpp"

namespace margay::host {

ResidentRunner::ResidentRunner(const config::Config& config, const config::Host& host,
                               const config::Service& service, Device& device)
    : service_{service.name},
      idle_{config.idle},
      device_{device},
      instance_{instantiate(config, host, service, device)} {}

void ResidentRunner::add_worker(const WorkerMemory& memory) {
  detail::WorkerSpec spec = make_spec(instance_, memory.rings, device_);
  spec.region = memory.region.for_workers;
  spec.mailbox = reinterpret_cast<detail::Mailbox*>(memory.mailboxes.for_workers) + memory.mailbox;
  spec.index = static_cast<std::uint32_t>(specs_.size());
  spec.naps = idle_ == Idle::kAdaptive ? 1 : 0;
  specs_.push_back(spec);
}

void ResidentRunner::start() {
  loaded_ = &device_.load(
      {service_, instance_.kernel, instance_.object.get(), instance_.needs.threads, std::move(specs_)});
}

}  // namespace margay::host
