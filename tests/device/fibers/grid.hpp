#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <stdexcept>

#include "crossings.hpp"

/// Runs CUDA device code on one CPU thread, with a fiber for each GPU thread.
///
/// A thread runs until it reaches a barrier, a shuffle, an atomic, a sleep or the clock. A seeded choice then
/// picks the next, so a missing barrier shows as a wrong result that the same seed repeats. Memory is
/// sequentially consistent, so this shows nothing of weak ordering, of caches or of speed.
namespace fibers {

inline constexpr unsigned kWarpThreads = 32;
/// What an H100 gives a block.
inline constexpr std::size_t kSharedBytes = std::size_t{227} << 10U;

/// Device code broke a rule of CUDA, or trapped. Its grid runs no further.
class DeviceFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Launch {
  unsigned blocks = 1;
  unsigned threads = kWarpThreads;
  /// The array behind `extern __shared__`. All thread-local memory of its library counts as `__shared__`.
  std::byte* dynamic_shared = nullptr;
  std::size_t dynamic_shared_bytes = 0;
  std::function<void()> kernel;
};

/// One launch of a CUDA kernel. A pointer to it serves as a `cudaStream_t`.
class Grid {
 public:
  explicit Grid(unsigned seed);
  ~Grid();

  /// Makes the threads, and fills their shared memory with rubbish. None runs yet.
  void launch(Launch launch);
  /// Runs one thread up to its next pause. False once all have returned. Throws DeviceFault.
  bool step();

  /// Starts to count what crosses that bus, from zero.
  void count_crossings(Bus& bus);
  /// Whether some thread has begun a read across it, and has yet to wait for it.
  [[nodiscard]] bool is_reading() const;

  struct State;

 private:
  std::unique_ptr<State> state_;
};

// What the shim calls, from inside a GPU thread.

struct Place {
  struct {
    unsigned x;
  } thread, block, block_size, grid_size;
};

const Place& place();
/// Lets any other thread run.
void pause();
/// Every thread of the block must come here, and by the same chain of calls.
void sync_block();
/// Likewise for the warp, all of which `mask` must name.
void sync_warp(unsigned mask);
/// Syncs the warp, and returns the value that lane `from` gave.
std::uint64_t shuffle(unsigned mask, std::uint64_t value, unsigned from);
/// Syncs the warp, and returns each lane's vote as one bit, with lane 0's lowest.
unsigned ballot(unsigned mask, bool vote);
/// The twin of PTX's mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32, which syncs the warp. It takes 11
/// bits of each factor, and rounds its sums towards zero.
void mma_m16n8k8_tf32(float* sums, const unsigned* a, const unsigned* b);
/// Likewise for .m16n8k8 and .m16n8k16 with .f32.f16.f16.f32, whose words each hold two factors.
void mma_m16n8k8_f16(float* sums, const unsigned* a, const unsigned* b);
void mma_m16n8k16_f16(float* sums, const unsigned* a, const unsigned* b);
/// The bits of the nearest FP16, or of the even one of two.
std::uint16_t to_half(float value);
float from_half(std::uint16_t bits);
/// A clock that the grid's steps advance.
std::uint64_t globaltimer();
[[noreturn]] void trap();

// For the count of crossings. Outside a GPU thread they do nothing.
void note_load(const void* address);
void note_store(const void* address);
void note_acquire();
void note_fence();

}  // namespace fibers
