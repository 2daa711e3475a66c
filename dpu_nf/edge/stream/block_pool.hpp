#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <new>
#include <span>
#include <utility>

namespace margay::nf {

/// Memory for part of a stream. Its `capacity` bytes follow it, and those from `begin` to `end` are in use.
struct alignas(16) Block {
  static constexpr std::uint32_t kLeastBytes = 128;
  static constexpr std::uint32_t kMostBytes = 1U << 16U;

  /// The capacity of a block that is asked to hold so many.
  static constexpr std::uint32_t capacity_for(std::size_t bytes) {
    return std::bit_ceil(static_cast<std::uint32_t>(std::clamp<std::size_t>(bytes, kLeastBytes, kMostBytes)));
  }

  [[nodiscard]] std::span<const std::byte> bytes() const {
    return {reinterpret_cast<const std::byte*>(this + 1) + begin, end - begin};
  }
  [[nodiscard]] std::span<std::byte> room() {
    return {reinterpret_cast<std::byte*>(this + 1) + end, capacity - end};
  }

  Block* next = nullptr;
  std::uint32_t capacity = 0;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
};

/// Keeps used blocks by their size, so that a steady load allocates nothing.
class BlockPool {
 public:
  explicit BlockPool(std::size_t most_kept_bytes) : room_{most_kept_bytes} {}
  BlockPool(const BlockPool&) = delete;
  BlockPool& operator=(const BlockPool&) = delete;
  ~BlockPool() {
    for (Block* block : unused_) {
      while (block != nullptr) ::operator delete(std::exchange(block, block->next));
    }
  }

  Block* take(std::size_t wanted_bytes) {
    const std::uint32_t capacity = Block::capacity_for(wanted_bytes);
    Block*& unused = unused_[static_cast<std::size_t>(std::countr_zero(capacity))];
    if (unused == nullptr) return new (::operator new(sizeof(Block) + capacity)) Block{.capacity = capacity};
    room_ += capacity;
    return new (std::exchange(unused, unused->next)) Block{.capacity = capacity};
  }

  void give_back(Block* block) {
    if (block->capacity > room_) return ::operator delete(block);
    room_ -= block->capacity;
    block->next = std::exchange(unused_[static_cast<std::size_t>(std::countr_zero(block->capacity))], block);
  }

 private:
  std::array<Block*, std::bit_width(Block::kMostBytes)> unused_{};
  std::size_t room_;
};

}  // namespace margay::nf
