#pragma once

#include <atomic>
#include <chrono>
#include <type_traits>

#include "detail/memory_order.hpp"

/// 1 while the GPU's version of a function is being compiled, and 0 otherwise.
#ifdef __CUDA_ARCH__
#define MARGAY_ON_GPU 1
#else
#define MARGAY_ON_GPU 0
#endif

/// What a kernel needs that the two backends spell differently.
namespace margay {
namespace detail {

#ifdef __CUDA_ARCH__
template <class T>
using AtomicRef = cuda::atomic_ref<T, cuda::thread_scope_device>;
#else
template <class T>
using AtomicRef = std::atomic_ref<T>;
#endif

}  // namespace detail

/// Nanoseconds from some fixed start. Some GPUs advance it in steps of a microsecond.
MARGAY_FN inline std::uint64_t now_ns() {
#if defined(MARGAY_DETAIL_FIBERS)
  return fibers::globaltimer();  // The tests run device code on a CPU, where PTX needs a twin in C++.
#elif defined(__CUDA_ARCH__)
  std::uint64_t now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
#else
  return static_cast<std::uint64_t>(std::chrono::steady_clock::now().time_since_epoch() /
                                    std::chrono::nanoseconds{1});
#endif
}

/// Reads a number that other lanes or workers may be writing.
template <class T>
MARGAY_FN T atomic_load(T& target) {
  return detail::AtomicRef<T>{target}.load();
}

template <class T>
MARGAY_FN void atomic_store(T& target, std::type_identity_t<T> value) {
  detail::AtomicRef<T>{target}.store(value);
}

/// Adds to a number that other lanes or workers use too, and returns what it held.
template <class T>
MARGAY_FN T atomic_add(T& target, std::type_identity_t<T> amount) {
  return detail::AtomicRef<T>{target}.fetch_add(amount);
}

/// Stores `desired` if `target` holds `expected`, and returns what it held.
template <class T>
MARGAY_FN T atomic_compare_exchange(T& target, std::type_identity_t<T> expected,
                                    std::type_identity_t<T> desired) {
  detail::AtomicRef<T>{target}.compare_exchange_strong(expected, desired);
  return expected;
}

}  // namespace margay
