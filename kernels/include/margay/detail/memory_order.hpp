#pragma once

#ifdef __CUDACC__
#include <cuda/atomic>
#endif

#include <type_traits>

#include "abi.hpp"

/// Loads and stores of words that the other side of a ring or mailbox also uses. On the GPU they have
/// system scope, which covers the host's cores and the NIC.
namespace margay::detail {

template <class Word>
MARGAY_FN Word load_acquire(Word& word) {
#ifdef __CUDA_ARCH__
  return cuda::atomic_ref<Word, cuda::thread_scope_system>{word}.load(cuda::memory_order_acquire);
#else
  std::remove_const_t<Word> value{};
  __atomic_load(&word, &value, __ATOMIC_ACQUIRE);
  return value;
#endif
}

template <class Word>
MARGAY_FN void store_release(Word& word, Word value) {
#ifdef __CUDA_ARCH__
  cuda::atomic_ref<Word, cuda::thread_scope_system>{word}.store(value, cuda::memory_order_release);
#else
  __atomic_store(&word, &value, __ATOMIC_RELEASE);
#endif
}

/// Orders nothing, so the writer does not wait for it.
template <class Word>
MARGAY_FN void store_relaxed(Word& word, Word value) {
#ifdef __CUDA_ARCH__
  cuda::atomic_ref<Word, cuda::thread_scope_system>{word}.store(value, cuda::memory_order_relaxed);
#else
  __atomic_store(&word, &value, __ATOMIC_RELAXED);
#endif
}

}  // namespace margay::detail
