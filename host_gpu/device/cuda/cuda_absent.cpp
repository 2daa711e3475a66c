// Stands in for cuda_device.cpp in a build without CUDA.

#include "base/errors.hpp"
#include "device/device.hpp"

namespace margay::host {

std::optional<std::string> why_no_gpu() { return "this margay-host was built without the CUDA Toolkit"; }

std::uint64_t gpu_on_chip_limit(const config::Host& host) { return open_cuda_device(host)->on_chip_limit(); }

std::unique_ptr<Device> open_cuda_device(const config::Host& /*host*/) {
  throw Error{"this margay-host has no cuda backend"};
}

}  // namespace margay::host
