#pragma once

// What nvcc gives device code, as far as margay's uses it. The build puts this file before a kernel's source,
// as nvcc does its own. Add to it what a new kernel needs.

#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

#include "../grid.hpp"

#define __CUDACC__ 1
#ifndef __CUDA_ARCH__
#define __CUDA_ARCH__ 900
#endif
#define MARGAY_DETAIL_FIBERS 1

#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __forceinline__ inline
#define __shared__ thread_local

#define threadIdx (::fibers::place().thread)
#define blockIdx (::fibers::place().block)
#define blockDim (::fibers::place().block_size)
#define gridDim (::fibers::place().grid_size)

// A GPU faults on a load of one of these that is not aligned, and the build makes the CPU do so too.
struct alignas(4) uchar4 {
  unsigned char x, y, z, w;
};
struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};
struct alignas(8) float2 {
  float x, y;
};
struct alignas(16) float4 {
  float x, y, z, w;
};

inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline unsigned min(unsigned left, unsigned right) { return left < right ? left : right; }

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline void __syncthreads() { fibers::sync_block(); }
inline void __syncwarp(unsigned mask = ~0U) { fibers::sync_warp(mask); }
inline void __threadfence_system() {
  fibers::note_fence();
  fibers::pause();
}
inline void __nanosleep(unsigned) { fibers::pause(); }
[[noreturn]] inline void __trap() { fibers::trap(); }

inline unsigned __ballot_sync(unsigned mask, int vote) { return fibers::ballot(mask, vote != 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) == mask; }

template <class T>
T __shfl_sync(unsigned mask, T value, unsigned from) {
  static_assert(sizeof(T) <= sizeof(std::uint64_t));
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = fibers::shuffle(mask, bits, from);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, unsigned lanes) {
  return __shfl_sync(mask, value, threadIdx.x ^ lanes);
}

#include <margay/team.hpp>

namespace margay::detail {
/// What the worker loop declares as `extern __shared__`.
inline __shared__ Chunk dynamic_shared[fibers::kSharedBytes / sizeof(Chunk)];
}  // namespace margay::detail

using cudaStream_t = fibers::Grid*;
enum cudaError_t { cudaSuccess };
enum cudaFuncAttribute {
  cudaFuncAttributeMaxDynamicSharedMemorySize,
  cudaFuncAttributePreferredSharedMemoryCarveout
};
inline constexpr int cudaSharedmemCarveoutMaxShared = 100;

inline const char* cudaGetErrorString(cudaError_t) { return "no error"; }

template <class Function>
cudaError_t cudaFuncSetAttribute(Function*, cudaFuncAttribute, int) {
  return cudaSuccess;
}

template <class Function>
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function*, int, std::size_t) {
  *blocks = 1;
  return cudaSuccess;
}

template <class... Parameters>
cudaError_t cudaLaunchKernel(void (*kernel)(Parameters...), unsigned blocks, unsigned threads,
                             void** arguments, std::size_t shared_bytes, cudaStream_t stream) {
  const auto copies = [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    return std::tuple<Parameters...>{*static_cast<Parameters*>(arguments[kIndex])...};
  }(std::index_sequence_for<Parameters...>{});
  stream->launch({blocks, threads, reinterpret_cast<std::byte*>(margay::detail::dynamic_shared), shared_bytes,
                  [kernel, copies] { std::apply(kernel, copies); }});
  return cudaSuccess;
}
