#include "runner/runtime/placement.hpp"

#include <set>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "config/scalars.hpp"

namespace margay::runtime {
namespace {

/// Hosts with shm links are all on the DPU's machine.
bool on_one_machine(const config::Host& one, const config::Host& other) {
  return one.link == other.link &&
         (one.link == config::LinkKind::kShm || one.address.address == other.address.address);
}

std::set<std::int64_t> gpus_with_resident_workers(const config::Config& config, const config::Host& own) {
  std::set<std::int64_t> gpus;
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) {
      const config::Host& host = config.hosts[rings.host];
      if (on_one_machine(host, own) && host.backend != config::Backend::kCpu &&
          !config::names_model(config.services[rings.service].kernel))
        gpus.insert(host.device);
    }
  }
  return gpus;
}

}  // namespace

Placement place(const config::Config& config, const config::Host& host, unsigned gpus, const GpuWish& wish) {
  const bool by_uuid = wish.gpu && (wish.gpu->starts_with("GPU-") || wish.gpu->starts_with("MIG-"));
  const std::int64_t wanted = wish.gpu ? config::parse_integer(*wish.gpu).value_or(-1) : host.device;
  if (wanted < 0 && !by_uuid) {
    throw UsageError{"argument \"gpu\": expected a number, or a UUID as `nvidia-smi -L` prints it, found {}",
                     in_quotes(wish.gpu.value_or(""))};
  }
  if (gpus == 0) return {};
  if (by_uuid) return {*wish.gpu};
  if (wanted >= gpus)
    throw UsageError{"argument \"gpu\" is {}, and this machine's GPUs are 0 to {}", wanted, gpus - 1};

  const std::set<std::int64_t> taken = gpus_with_resident_workers(config, host);
  if (!taken.contains(wanted)) return {std::to_string(wanted)};
  for (unsigned gpu = 0; gpu < gpus && !wish.gpu; ++gpu) {
    if (!taken.contains(gpu)) return {std::to_string(gpu)};
  }
  if (wish.share) return {std::to_string(wanted)};
  return {.warning =
              fmt::format("it runs on the CPU, since GPU {} has resident workers, which it would hold up "
                          "for milliseconds at a time; `share_gpu: true` in its `args` allows that",
                          wanted)};
}

}  // namespace margay::runtime
