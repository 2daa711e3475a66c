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

#ifdef __CUDA_ARCH__

template <class Word>
__device__ Word load_relaxed(Word& word) {
  return cuda::atomic_ref<Word, cuda::thread_scope_system>{word}.load(cuda::memory_order_relaxed);
}

// An acquire empties its multiprocessor's L1 cache, which other workers use. So a word is polled relaxed, and
// acquired once it has changed. That needs PTX 8.6's fence that only acquires: the older fence also waits for
// every store, and a second load would cross the bus again.
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
__device__ inline std::uint64_t begin_acquire(std::uint64_t& word) { return load_relaxed(word); }
__device__ inline void finish_acquire() { asm volatile("fence.acquire.sys;" ::: "memory"); }
#else
__device__ inline std::uint64_t begin_acquire(std::uint64_t& word) { return load_acquire(word); }
__device__ inline void finish_acquire() {}
#endif

// Both words of a cell move in one relaxed access, so that a warp's cells make whole lines of the bus.

/// The index is part of the instruction, or each would keep an address in registers.
template <unsigned kIndex>
__device__ ring::Cell load_cell(ring::Cell* cells) {
  ring::Cell cell;
#ifdef MARGAY_DETAIL_FIBERS
  cell = {load_relaxed(cells[kIndex].word), load_relaxed(cells[kIndex].twin)};
#else
  asm volatile("ld.relaxed.sys.v2.u64 {%0, %1}, [%2+%3];"
               : "=l"(cell.word), "=l"(cell.twin)
               : "l"(cells), "n"(kIndex * sizeof(ring::Cell))
               : "memory");
#endif
  return cell;
}

__device__ inline void store_cell(ring::Cell& to, ring::Cell cell) {
#ifdef MARGAY_DETAIL_FIBERS
  store_relaxed(to.word, cell.word);
  store_relaxed(to.twin, cell.twin);
#else
  asm volatile("st.relaxed.sys.v2.u64 [%0], {%1, %2};" ::"l"(&to), "l"(cell.word), "l"(cell.twin) : "memory");
#endif
}

#endif

}  // namespace margay::detail
