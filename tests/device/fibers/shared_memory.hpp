#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace fibers {

/// One block's `__shared__` variables. The shim makes those thread-local, which gathers a library's into one
/// stretch of memory. Blocks take turns in that stretch, so each keeps its contents here while it is out.
class SharedMemory {
 public:
  SharedMemory(std::byte* dynamic, std::size_t dynamic_bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  /// Call it before any of the block's threads runs.
  void bring_in();
  /// Whether the block, which must be in, has written past the dynamic bytes that it was launched with.
  [[nodiscard]] bool overrun() const;

 private:
  std::span<std::byte> home_;
  std::span<const std::byte> past_the_end_;
  std::vector<std::byte> kept_;
};

}  // namespace fibers
