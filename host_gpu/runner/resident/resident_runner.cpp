#include "runner/resident/resident_runner.hpp"

#include "runner/digest.hpp"
#include "runner/runtime/messages.hpp"

namespace margay::host {
namespace {

/// A file counts by what it holds, so that hosts may keep it in different places.
std::string digest_of(const config::Service& service, const PathArgs& paths) {
  Digest digest;
  if (config::names_file(service.kernel)) {
    digest.add_file(service.kernel);
  } else {
    digest.add(service.kernel + " " MARGAY_VERSION);
  }
  for (const auto& [name, argument] : service.args) {
    const auto path = paths.find(name);
    const bool is_file = path != paths.end() && access(path->second.c_str(), R_OK) == 0 &&
                         std::filesystem::is_regular_file(path->second);
    digest.add(in_quotes(name) + in_quotes(is_file ? "" : argument.text));
    if (is_file) digest.add_file(path->second);
  }
  return digest.text();
}

}  // namespace

ResidentRunner::ResidentRunner(const config::Config& config, const config::Host& host,
                               const config::Service& service, Device& device)
    : service_{service.name},
      idle_{config.idle},
      device_{device},
      instance_{instantiate(config, host, service, device)},
      description_{.service = service_,
                   .backend = device.on_gpu() ? "cuda" : "cpu",
                   .digest = digest_of(service, instance_.path_args)} {}

ResidentRunner::ResidentRunner(const config::Config& config, const config::Host& host,
                               const config::Service& service, Device& device,
                               const detail::KernelTable& kernel, const runtime::Planned& model)
    : service_{service.name},
      idle_{config.idle},
      device_{device},
      instance_{instantiate_plan(config, host, service, device, kernel, model.plan, model.loaded.shape)},
      description_{model::parse_description(model.loaded.description)},
      usual_body_{model.loaded.usual_body},
      notes_{"runs in " + model.loaded.summary} {}

void ResidentRunner::add_worker(const WorkerMemory& memory) {
  detail::WorkerSpec spec = make_spec(instance_, memory.rings, device_);
  spec.region = memory.region.for_workers;
  spec.mailbox = reinterpret_cast<detail::Mailbox*>(memory.mailboxes.for_workers) + memory.mailbox;
  prepare_mailbox(reinterpret_cast<detail::Mailbox*>(memory.mailboxes.for_host)[memory.mailbox], instance_,
                  memory.rings);
  spec.index = static_cast<std::uint32_t>(specs_.size());
  spec.naps = idle_ == Idle::kAdaptive ? 1 : 0;
  specs_.push_back(spec);
}

void ResidentRunner::start() {
  loaded_ = &device_.load(
      {service_, instance_.kernel, instance_.object.get(), instance_.needs.threads, std::move(specs_)});
}

}  // namespace margay::host
