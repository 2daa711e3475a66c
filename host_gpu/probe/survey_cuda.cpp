#include <cuda.h>
#include <cuda_runtime_api.h>

#include <array>

#include "base/errors.hpp"
#include "config/scalars.hpp"
#include "device/device.hpp"
#include "probe/survey.hpp"

namespace margay::host {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    throw Error{"cannot query the GPUs: {}; see whether nvidia-smi can", cudaGetErrorString(status)};
  }
}

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

/// Zero where the driver does not know the attribute, which is also how it says "unsupported".
int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  return cudaDeviceGetAttribute(&value, which, device) == cudaSuccess ? value : 0;
}

/// Found at run time, so that the program starts on machines with no driver.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr));
  if (function == nullptr) throw Error{"the NVIDIA driver has no {}; upgrade it", name};
  return reinterpret_cast<Function*>(function);
}

/// The runtime has no name for this attribute.
bool exports_dma_buf(int device) {
  const auto get_device = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  const auto get_attribute = driver_function<decltype(cuDeviceGetAttribute)>("cuDeviceGetAttribute");
  CUdevice handle = 0;
  int supported = 0;
  return get_device(&handle, device) == CUDA_SUCCESS &&
         get_attribute(&supported, CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED, handle) == CUDA_SUCCESS &&
         supported != 0;
}

const char* write_ordering(int device) {
  const int scope = attribute(cudaDevAttrGPUDirectRDMAWritesOrdering, device);
  if (scope >= cudaGPUDirectRDMAWritesOrderingAllDevices) return "all_devices";
  return scope >= cudaGPUDirectRDMAWritesOrderingOwner ? "owner" : "none";
}

probe::Gpu describe(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device));
  std::array<char, 32> address{};
  check(cudaDeviceGetPCIBusId(address.data(), static_cast<int>(address.size()), device));
  return {.name = properties.name,
          .compute_capability = fmt::format("{}.{}", properties.major, properties.minor),
          .pci_address = config::lower_case(address.data()),
          .memory_bytes = properties.totalGlobalMem,
          .multiprocessors = static_cast<unsigned>(properties.multiProcessorCount),
          .gpudirect_rdma = attribute(cudaDevAttrGPUDirectRDMASupported, device) != 0,
          .dma_buf = exports_dma_buf(device),
          .write_ordering = write_ordering(device),
          .watchdog = attribute(cudaDevAttrKernelExecTimeout, device) != 0,
          .mps = attribute(cudaDevAttrMpsEnabled, device) != 0,
          .mig = std::string_view{properties.name}.find(" MIG ") !=
                 std::string_view::npos,  // No attribute tells.
          .exclusive = attribute(cudaDevAttrComputeMode, device) != cudaComputeModeDefault};
}

}  // namespace

probe::Report survey_gpus() {
  probe::Report report;
  report.why_no_gpu = why_no_gpu();
  report.runtime_version = version_text(CUDART_VERSION);
  int driver = 0;
  if (cudaDriverGetVersion(&driver) == cudaSuccess && driver != 0)
    report.driver_version = version_text(driver);
  if (report.why_no_gpu) return report;

  int devices = 0;
  check(cudaGetDeviceCount(&devices));
  for (int device = 0; device < devices; ++device) report.gpus.push_back(describe(device));
  return report;
}

}  // namespace margay::host
