// Stands in for cuda_device.cpp in a build without CUDA.

#include "base/errors.hpp"
#include "device/device.hpp"

namespace margay::host {

std::optional<std::string> why_no_gpu() { return "this margay-host was built without the CUDA Toolkit"; }

std::unique_ptr<Device> open_cuda_device(const config::Host& /*host*/) {
  throw Error{"this margay-host has no cuda backend"};
}

}  // namespace margay::host
