#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

namespace fibers {

/// What a thread has had to wait for, one after another. A GPU thread goes on past a load until it needs the
/// value. So loads count as one until the thread stores anywhere but on its stack, syncs, acquires or fences.
struct Crossings {
  void begin_read() { reads_once_back = reads + 1; }
  void wait_for_reads() { reads = std::max(reads, reads_once_back); }
  /// Takes on the waits of a thread that it has waited for.
  void follow(const Crossings& other) {
    reads = std::max(reads, other.reads);
    fences = std::max(fences, other.fences);
  }

  unsigned reads = 0;
  unsigned reads_once_back = 0;
  unsigned fences = 0;
};

/// The memory that lies across PCIe from a grid. Only code that is built with crossing_hooks.cpp tells of its
/// accesses.
struct Bus {
  std::span<const std::byte> rings;
  std::span<const std::byte> mailboxes;
  Crossings before_last_store;  ///< The most that any store to `rings` has waited for.
};

}  // namespace fibers
