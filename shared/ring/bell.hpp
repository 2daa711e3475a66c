#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <cstdint>

#include "base/idler.hpp"

/// A bell lets a DPU wake the CPU threads that nap beside its workers, over shm. It is a futex in the region.
///
/// A thread that is about to nap sets its bit in the word after each of its workers' `done`. The DPU looks at
/// that word each time that it finds a batch unfinished. So no wake-up is lost, and a DPU needs no fence. A
/// nap still ends by itself, for orders and for a DPU that knows no bell.
namespace margay::ring {

inline std::uint32_t* nappers_of(std::uint64_t* done) { return reinterpret_cast<std::uint32_t*>(done + 1); }

/// For a worker that has work.
inline void ring_bell(void* bell, std::uint64_t* done) {
  if (__atomic_load_n(nappers_of(done), __ATOMIC_RELAXED) == 0) [[likely]]
    return;
  const std::uint32_t threads = __atomic_exchange_n(nappers_of(done), 0, __ATOMIC_SEQ_CST);
  __atomic_fetch_add(static_cast<std::uint32_t*>(bell), 1, __ATOMIC_SEQ_CST);
  syscall(SYS_futex, bell, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, threads);
}

/// One nap of the calling thread.
class Nap {
 public:
  /// Asks to be woken for that worker, whose bell may be null. A thread can wait for only one bell, so the
  /// requests of any further DPU wait for the nap's end.
  void end_for(void* bell, std::uint64_t* done) {
    if (bell_ == nullptr && bell != nullptr) {
      bell_ = bell;
      rings_so_far_ = __atomic_load_n(static_cast<std::uint32_t*>(bell), __ATOMIC_SEQ_CST);
    }
    if (bell != nullptr && bell == bell_ && (__atomic_load_n(nappers_of(done), __ATOMIC_SEQ_CST) & bit_) == 0)
      __atomic_fetch_or(nappers_of(done), bit_, __ATOMIC_SEQ_CST);
  }

  void take(Duration longest) const {
    if (bell_ == nullptr) return Idler::nap(longest);
    const timespec until = to_timespec((Clock::now() + longest).time_since_epoch());
    syscall(SYS_futex, bell_, FUTEX_WAIT_BITSET, rings_so_far_, &until, nullptr, bit_);
  }

 private:
  /// Threads that share a bit only wake each other needlessly.
  static std::uint32_t own_bit() {
    thread_local const std::uint32_t bit = 1U << static_cast<unsigned>(gettid()) % 32;
    return bit;
  }

  std::uint32_t bit_ = own_bit();
  void* bell_ = nullptr;
  std::uint32_t rings_so_far_ = 0;
};

}  // namespace margay::ring
