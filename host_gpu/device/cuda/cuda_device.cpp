#include <cuda.h>
#include <cuda_runtime_api.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <span>
#include <thread>

#include "base/errors.hpp"
#include "device/cuda/residency.hpp"
#include "device/device.hpp"
#include "watchdog.hpp"

namespace margay::host {
namespace {

/// GPUDirect maps whole GPU pages.
constexpr std::size_t kGpuPage = std::size_t{64} << 10U;

/// Launches take milliseconds, but `stuck_after` may be as short as that.
constexpr Duration kLeastLaunchLimit = std::chrono::seconds{5};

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

/// Creates no context on the GPU.
cudaDeviceProp properties_of(const config::Host& host) {
  int devices = 0;
  check(cudaGetDeviceCount(&devices), "count the GPUs");
  if (static_cast<int>(host.device) >= devices) {
    throw UsageError{"{}: `device: {}`, but this machine's GPUs are 0 to {}", host.where, host.device,
                     devices - 1};
  }
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, static_cast<int>(host.device)), "query the GPU");
  return properties;
}

std::uint64_t on_chip_limit_of(const cudaDeviceProp& properties) {
  return properties.sharedMemPerBlockOptin - sizeof(detail::WorkerState);
}

using Stream = Owned<CUstream_st, cudaStreamDestroy>;

Stream make_stream() {
  cudaStream_t made = nullptr;
  check(cudaStreamCreateWithFlags(&made, cudaStreamNonBlocking), "create a CUDA stream");
  return Stream{made};
}

/// One grid on a stream of its own.
struct CudaKernel final : LoadedKernel {
  explicit CudaKernel(ResidentKernel loaded) : resident{std::move(loaded)} {}

  std::optional<Fault> fault() override {
    const cudaError_t status = cudaStreamQuery(stream.get());
    if (status == cudaSuccess || status == cudaErrorNotReady) return std::nullopt;
    return Fault{{}, fmt::format("faulted on the GPU: {}", cudaGetErrorString(status)), "compute-sanitizer"};
  }

  bool join(Time deadline) override {
    while (cudaStreamQuery(stream.get()) == cudaErrorNotReady) {
      if (Clock::now() > deadline) return false;
      std::this_thread::sleep_for(std::chrono::milliseconds{1});
    }
    return true;
  }

  void launch(const detail::Grid& which) const {
    if (const char* error = resident.table->gpu_launch(resident.instance, &which)) {
      throw Error{"cannot start the workers of service {}: {}", resident.service, error};
    }
  }

  ResidentKernel resident;
  Stream stream = make_stream();
  detail::Grid grid{};
  int per_multiprocessor = 0;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const config::Host& host)
      : number_{static_cast<int>(host.device)},
        properties_{properties_of(host)},
        launch_limit_{std::max(host.stuck_after, kLeastLaunchLimit)} {
    check(cudaSetDevice(number_), "open the GPU");
    copies_ = make_stream();
    spdlog::info("using the cuda backend on GPU {}: {}", number_, properties_.name);
    if (attribute(cudaDevAttrKernelExecTimeout) != 0) {
      spdlog::warn("this GPU drives a display, whose watchdog may end the workers; prefer one that does not");
    }
    if (attribute(cudaDevAttrMpsEnabled) != 0) {
      spdlog::warn(
          "this GPU is shared through MPS, whose other clients may hang if a worker has to be killed; "
          "give margay a GPU or a MIG slice of its own");
    }
  }

  [[nodiscard]] bool on_gpu() const override { return true; }
  [[nodiscard]] std::uint64_t on_chip_limit() const override { return on_chip_limit_of(properties_); }
  [[nodiscard]] unsigned gpus_in_reach() const override {
    int devices = 0;
    check(cudaGetDeviceCount(&devices), "count the GPUs");
    return static_cast<unsigned>(devices);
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

  /// A copy engine does it, on a stream that waits for no kernel.
  [[nodiscard]] bool read_counts(std::span<std::uint64_t> to, const std::uint64_t* from) const override {
    return cudaSetDevice(number_) == cudaSuccess &&
           cudaMemcpyAsync(to.data(), from, to.size_bytes(), cudaMemcpyDeviceToHost, copies_.get()) ==
               cudaSuccess &&
           cudaStreamSynchronize(copies_.get()) == cudaSuccess;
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

  LoadedKernel& load(ResidentKernel resident) override { return kernels_.emplace_back(std::move(resident)); }

  void launch() override {
    std::vector<CudaKernel*> in_order;
    for (CudaKernel& kernel : kernels_) in_order.push_back(&kernel);
    // Services may share a kernel's function, which keeps the last limit on shared memory that it was given.
    std::ranges::stable_sort(
        in_order, {}, [](const CudaKernel* kernel) { return kernel->resident.specs[0].on_chip_bytes; });
    for (CudaKernel* kernel : in_order) prepare(*kernel);
    std::vector<Demand> demands;
    for (const CudaKernel& kernel : kernels_) {
      demands.push_back(
          {kernel.resident.service, kernel.grid.workers, static_cast<unsigned>(kernel.per_multiprocessor)});
    }
    require_resident(demands, static_cast<unsigned>(properties_.multiProcessorCount));

    const auto watchdog = Watchdog::with_limit(
        launch_limit_,
        fmt::format("CUDA has not launched the workers in {:g} s; run margay-host under no tool that "
                    "makes a launch wait for its kernel, or raise `stuck_after`",
                    seconds(launch_limit_)));
    for (const CudaKernel& kernel : kernels_) run_trial(kernel);

    // Large blocks first: small ones spread over every multiprocessor, and would leave none of them room.
    std::ranges::stable_sort(in_order, {}, &CudaKernel::per_multiprocessor);
    for (const CudaKernel* kernel : in_order) kernel->launch(kernel->grid);
  }

 private:
  [[nodiscard]] int attribute(cudaDeviceAttr which) const {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, number_), "query the GPU");
    return value;
  }

  /// Also loads the kernel's code, which would otherwise happen at its launch and wait for running workers.
  void prepare(CudaKernel& kernel) {
    const ResidentKernel& resident = kernel.resident;
    const std::byte* specs = allocate(resident.specs.data(), std::span{resident.specs}.size_bytes());
    kernel.grid = {.specs = reinterpret_cast<const detail::WorkerSpec*>(specs),
                   .workers = static_cast<unsigned>(resident.specs.size()),
                   .threads = resident.threads,
                   .on_chip_bytes = resident.specs.front().on_chip_bytes,
                   .shares_gpu = kernels_.size() > 1,
                   .stream = kernel.stream.get()};
    if (const char* error = resident.table->gpu_load(&kernel.grid, &kernel.per_multiprocessor)) {
      throw Error{"cannot load the kernel of service {}: {}; build it for this GPU, which is sm_{}{}",
                  resident.service, error, properties_.major, properties_.minor};
    }
  }

  /// A launch that needs a larger stack than any before it waits for all running kernels, and workers never
  /// end. The stack then stays that large (cuda.h, on CU_LIMIT_STACK_SIZE). So each kernel first runs alone,
  /// as one worker that finds an order to exit. That needs nothing new of a plug-in's table.
  void run_trial(const CudaKernel& kernel) {
    detail::Mailbox mailbox{};
    mailbox.order = detail::order_word(1, detail::Order::kExit);
    detail::WorkerSpec spec = kernel.resident.specs.front();
    spec.mailbox = reinterpret_cast<detail::Mailbox*>(allocate(&mailbox, sizeof mailbox));
    detail::Grid grid = kernel.grid;
    grid.specs = reinterpret_cast<const detail::WorkerSpec*>(allocate(&spec, sizeof spec));
    grid.workers = 1;
    // The kernels' streams do not wait for the copies and memsets so far.
    check(cudaDeviceSynchronize(), "prepare the GPU");
    kernel.launch(grid);
    check(cudaDeviceSynchronize(), fmt::format("run a trial worker of service {}", kernel.resident.service));
  }

  int number_;
  cudaDeviceProp properties_;
  Duration launch_limit_;
  Stream copies_;
  std::vector<Mapping> mappings_;
  std::vector<Owned<void, cudaHostUnregister>> pinned_;
  std::vector<Owned<void, cudaFree>> allocations_;
  std::deque<CudaKernel> kernels_;
};

}  // namespace

std::optional<std::string> why_no_gpu() {
  // CUDA reads these at its first call, which is the one below.
  setenv("CUDA_MODULE_LOADING", "EAGER", 1);
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", std::to_string(kMaxGpuServices).c_str(), 1);
  if (const char* blocking = std::getenv("CUDA_LAUNCH_BLOCKING");
      blocking != nullptr && blocking != std::string_view{"0"}) {
    spdlog::warn("ignoring CUDA_LAUNCH_BLOCKING: a launch would wait for its workers, which never end");
    unsetenv("CUDA_LAUNCH_BLOCKING");
  }
  int devices = 0;
  const cudaError_t status = cudaGetDeviceCount(&devices);
  if (status == cudaSuccess) return std::nullopt;
  if (status == cudaErrorInsufficientDriver)
    return "the NVIDIA driver is missing, or older than this build's CUDA";
  return cudaGetErrorString(status);
}

std::uint64_t gpu_on_chip_limit(const config::Host& host) { return on_chip_limit_of(properties_of(host)); }

std::unique_ptr<Device> open_cuda_device(const config::Host& host) {
  return std::make_unique<CudaDevice>(host);
}

}  // namespace margay::host
