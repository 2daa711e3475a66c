#include <cuda.h>
#include <cuda_runtime_api.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <thread>

#include "backend/backend.hpp"
#include "backend/residency.hpp"
#include "base/errors.hpp"

namespace margay::host {
namespace {

/// GPUDirect maps whole GPU pages.
constexpr std::size_t kGpuPage = std::size_t{64} << 10U;

void check(cudaError_t status, std::string_view action) {
  if (status != cudaSuccess) throw Error{"cannot {}: {}", action, cudaGetErrorString(status)};
}

/// A driver function, found at run time so that the program starts on machines with no driver.
template <class Function>
Function* driver_function(const char* name) {
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr), name);
  if (function == nullptr) throw Error{"the NVIDIA driver has no {}; upgrade it", name};
  return reinterpret_cast<Function*>(function);
}

class CudaBackend final : public Backend {
 public:
  explicit CudaBackend(const config::Host& host) : device_{static_cast<int>(host.device)} {
    int devices = 0;
    check(cudaGetDeviceCount(&devices), "count the GPUs");
    if (device_ >= devices) {
      throw UsageError{"{}: `device: {}`, but this machine's GPUs are 0 to {}", host.where, device_,
                       devices - 1};
    }
    check(cudaSetDevice(device_), "open the GPU");
    check(cudaGetDeviceProperties(&properties_, device_), "query the GPU");
    spdlog::info("using the cuda backend on GPU {}: {}", device_, properties_.name);
    if (attribute(cudaDevAttrKernelExecTimeout) != 0) {
      spdlog::warn("this GPU drives a display, whose watchdog may end the workers; prefer one that does not");
    }
  }

  [[nodiscard]] bool on_gpu() const override { return true; }
  [[nodiscard]] std::uint64_t on_chip_limit() const override {
    return properties_.sharedMemPerBlockOptin - sizeof(detail::WorkerState);
  }

  std::byte* allocate(const void* initial, std::size_t bytes) override {
    if (bytes == 0) return nullptr;
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), fmt::format("allocate {} bytes on the GPU", bytes));
    allocations_.emplace_back(memory);
    check(initial != nullptr ? cudaMemcpy(memory, initial, bytes, cudaMemcpyHostToDevice)
                             : cudaMemset(memory, 0, bytes),
          "fill GPU memory");
    return static_cast<std::byte*>(memory);
  }

  Region make_host_region(std::size_t bytes) override {
    Region region = map_host_region(bytes, mappings_);
    check(cudaHostRegister(region.for_host, region.bytes, cudaHostRegisterMapped), "pin memory for the GPU");
    pinned_.emplace_back(region.for_host);
    void* for_workers = nullptr;
    check(cudaHostGetDevicePointer(&for_workers, region.for_host, 0), "map pinned memory on the GPU");
    region.for_workers = static_cast<std::byte*>(for_workers);
    return region;
  }

  Region make_rdma_region(std::size_t bytes) override {
    Region region;
    region.bytes = round_up(bytes, kGpuPage);
    std::byte* block = allocate(nullptr, region.bytes + kGpuPage);
    const auto address = reinterpret_cast<std::uintptr_t>(block);
    region.for_workers = block + (round_up(address, kGpuPage) - address);
    region.gpu_supports_rdma = attribute(cudaDevAttrGPUDirectRDMASupported) != 0;
    region.needs_flush =
        attribute(cudaDevAttrGPUDirectRDMAWritesOrdering) < cudaGPUDirectRDMAWritesOrderingOwner;

    const auto export_range =
        driver_function<decltype(cuMemGetHandleForAddressRange)>("cuMemGetHandleForAddressRange");
    int descriptor = -1;
    if (export_range(&descriptor, reinterpret_cast<CUdeviceptr>(region.for_workers), region.bytes,
                     CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0) == CUDA_SUCCESS) {
      region.dma_buf = FileDescriptor{descriptor};
    }
    return region;
  }

  void start(std::span<const Crew> crews) override {
    std::vector<Launch> launches;
    std::vector<Demand> demands;
    for (const Crew& crew : crews) {
      const Launch& launch = launches.emplace_back(prepare(crew, crews.size() > 1));
      demands.push_back({crew.service, launch.grid.workers,
                         static_cast<unsigned>(launch.per_multiprocessor * properties_.multiProcessorCount)});
    }
    require_resident(demands);
    // The workers' streams do not wait for the copies and memsets above.
    check(cudaDeviceSynchronize(), "prepare the GPU");

    // Large blocks first: small ones spread over every multiprocessor, and would leave none of them room.
    std::ranges::stable_sort(launches, {}, &Launch::per_multiprocessor);
    for (const Launch& launch : launches) {
      if (const char* error = launch.crew->kernel->gpu_launch(launch.crew->instance, &launch.grid)) {
        throw Error{"cannot start the workers of service {}: {}", launch.crew->service, error};
      }
    }
  }

  std::optional<Fault> fault() override {
    for (const auto& stream : streams_) {
      const cudaError_t status = cudaStreamQuery(stream.get());
      if (status != cudaSuccess && status != cudaErrorNotReady) {
        return Fault{
            {}, fmt::format("faulted on the GPU: {}", cudaGetErrorString(status)), "compute-sanitizer"};
      }
    }
    return std::nullopt;
  }

  bool join(Time deadline) override {
    for (const auto& stream : streams_) {
      while (cudaStreamQuery(stream.get()) == cudaErrorNotReady) {
        if (Clock::now() > deadline) return false;
        std::this_thread::sleep_for(std::chrono::milliseconds{1});
      }
    }
    return true;
  }

 private:
  struct Launch {
    const Crew* crew;
    detail::Grid grid;
    int per_multiprocessor;
  };

  [[nodiscard]] int attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device_), "query the GPU");
    return value;
  }

  /// Also loads the kernel, which would otherwise happen at its launch and wait for running workers.
  Launch prepare(const Crew& crew, bool shares_gpu) {
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "create a CUDA stream");
    streams_.emplace_back(stream);
    const std::byte* specs = allocate(crew.specs.data(), crew.specs.size() * sizeof(detail::WorkerSpec));
    Launch launch{
        &crew,
        {reinterpret_cast<const detail::WorkerSpec*>(specs), static_cast<unsigned>(crew.specs.size()),
         crew.threads, crew.specs.front().on_chip_bytes, shares_gpu, stream},
        0};
    if (const char* error = crew.kernel->gpu_load(&launch.grid, &launch.per_multiprocessor)) {
      throw Error{"cannot load the kernel of service {}: {}; build it for this GPU, which is sm_{}{}",
                  crew.service, error, properties_.major, properties_.minor};
    }
    return launch;
  }

  int device_;
  cudaDeviceProp properties_{};
  std::vector<Mapping> mappings_;
  std::vector<Owned<void, cudaHostUnregister>> pinned_;
  std::vector<Owned<void, cudaFree>> allocations_;
  std::vector<Owned<CUstream_st, cudaStreamDestroy>> streams_;
};

}  // namespace

std::optional<std::string> why_no_gpu() {
  // CUDA reads these at its first call, which is the one below.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(kMaxGpuServices).c_str(), 1);
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess) return std::nullopt;
  if (status == cudaErrorInsufficientDriver)
    return "the NVIDIA driver is missing, or older than this build's CUDA";
  return cudaGetErrorString(status);
}

std::unique_ptr<Backend> make_cuda_backend(const config::Host& host) {
  return std::make_unique<CudaBackend>(host);
}

}  // namespace margay::host
