#include "device/device.hpp"

#include <spdlog/spdlog.h>

#include "base/errors.hpp"

namespace margay::host {
namespace {

bool takes_gpu(const config::Host& host) {
  if (host.backend == config::Backend::kCpu) {
    spdlog::info("using the cpu backend");
    return false;
  }
  const std::optional<std::string> obstacle = why_no_gpu();
  if (!obstacle) return true;
  if (host.backend == config::Backend::kCuda) {
    throw Error{"`backend: cuda`, but there is no usable GPU: {}. Mend that, or use `backend: cpu`",
                *obstacle};
  }
  spdlog::info("using the cpu backend, since there is no usable GPU: {}", *obstacle);
  return false;
}

}  // namespace

std::unique_ptr<Device> open_device(const config::Host& host, Idle idle) {
  return takes_gpu(host) ? open_cuda_device(host) : open_cpu_device(host, idle);
}

std::unique_ptr<Device> open_device_for_set_up(const config::Host& host, Idle idle) {
  return takes_gpu(host) ? open_cpu_device(host, idle, gpu_on_chip_limit(host)) : open_cpu_device(host, idle);
}

Region map_host_region(std::size_t bytes, std::vector<Mapping>& mappings) {
  Region region;
  region.bytes = round_up(bytes, static_cast<std::size_t>(sysconf(_SC_PAGESIZE)));
  region.memfd = make_sealed_memfd(region.bytes);
  region.for_host = mappings.emplace_back(Mapping::of_sealed(region.memfd, region.bytes)).data();
  region.for_workers = region.for_host;
  return region;
}

}  // namespace margay::host
