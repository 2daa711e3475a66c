#pragma once

#include <array>

#include "../setup.hpp"
#include "released_layout.hpp"
#include "worker_loop.hpp"

/// Builds a kernel's entry table. Device code cannot be linked across dlopen, so each kernel carries its
/// own worker loop and launches itself.
namespace margay::detail {

// Not inline, or the loader would give all of a host's plug-ins the first one's copy.
constexpr std::array kFeatures{kErrorCausesFeature, kWideBatchesFeature, kEnvelopesFeature};
constexpr PluginInfo kPluginInfo{kPluginVersion, kFeatures.size(), kFeatures.data()};

#ifdef __CUDACC__

#ifndef MARGAY_DETAIL_LIMITS
#define MARGAY_DETAIL_LIMITS
#endif

template <class Kernel>
__global__ void MARGAY_DETAIL_LIMITS run_workers(const __grid_constant__ Kernel kernel,
                                                 const WorkerSpec* specs) {
  WorkerState& state = block_state();
  extern __shared__ Chunk dynamic_shared[];
  if (threadIdx.x == 0) {
    state.spec = specs[blockIdx.x];
    state.published = nullptr;
    state.order = state.polls = state.pulse = state.trapping = 0;
  }
  __syncthreads();
  WorkerLoop loop{state, reinterpret_cast<std::byte*>(dynamic_shared), Lane{threadIdx.x, blockDim.x, kWarp}};
  while (loop.serve_once(kernel) != Turn::kExited) {
  }
}

inline const char* error_text(cudaError_t status) {
  return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}

template <class Kernel>
const char* gpu_load(const Grid* grid, int* workers_per_multiprocessor) {
  cudaError_t status = cudaFuncSetAttribute(run_workers<Kernel>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            static_cast<int>(grid->on_chip_bytes));
  // A multiprocessor cannot change its split of cache and shared memory while any block is resident, so
  // kernels that share the GPU must all ask for the same one.
  if (status == cudaSuccess && grid->shares_gpu) {
    status = cudaFuncSetAttribute(run_workers<Kernel>, cudaFuncAttributePreferredSharedMemoryCarveout,
                                  cudaSharedmemCarveoutMaxShared);
  }
  if (status != cudaSuccess) return error_text(status);
  return error_text(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
      workers_per_multiprocessor, run_workers<Kernel>, static_cast<int>(grid->threads), grid->on_chip_bytes));
}

template <class Kernel>
const char* gpu_launch(const void* instance, const Grid* grid) {
  // A call and not <<<>>>, so that a plain C++ compiler can build this file for the tests.
  const WorkerSpec* specs = grid->specs;
  void* arguments[] = {const_cast<void*>(instance), &specs};
  return error_text(cudaLaunchKernel(run_workers<Kernel>, grid->workers, grid->threads, arguments,
                                     grid->on_chip_bytes, static_cast<cudaStream_t>(grid->stream)));
}

#endif

template <class Kernel>
void* create(const HostTable* host, Needs* needs) {
  try {
    Setup setup{*host, *needs};
    return new Kernel{setup};
  } catch (const std::exception& error) {
    host->refuse(host->host, error.what());
  } catch (...) {
    host->refuse(host->host, "its constructor threw something that is not a std::exception");
  }
  return nullptr;
}

template <class Kernel>
constexpr KernelTable make_table(const char* name) {
  static_assert(
      std::is_trivially_copyable_v<Kernel>,
      "a kernel is copied to the GPU as bytes: keep numbers, views and handles in it, not containers");
  KernelTable table{};
  table.ring_format = ring::kFormat;
  table.name = name;
  table.create = create<Kernel>;
  table.destroy = [](void* instance) { delete static_cast<Kernel*>(instance); };
  table.cpu_turn = [](const void* instance, WorkerState* state, std::byte* on_chip, const Lane* lane) {
    return WorkerLoop{*state, on_chip, *lane}.serve_once(*static_cast<const Kernel*>(instance));
  };
#ifdef __CUDACC__
  table.gpu_load = gpu_load<Kernel>;
  table.gpu_launch = gpu_launch<Kernel>;
#endif
  return table;
}

}  // namespace margay::detail
