#pragma once

#include <sys/uio.h>

#include <cstring>

#include "edge/stream/block_pool.hpp"

namespace margay::nf {

/// A queue of bytes in blocks. It holds no memory while it is empty, and never moves what it holds.
class ByteChain {
 public:
  explicit ByteChain(BlockPool& pool) : pool_{pool} {}
  ByteChain(const ByteChain&) = delete;
  ByteChain& operator=(const ByteChain&) = delete;
  ~ByteChain() { clear(); }

  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// What its blocks take.
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  [[nodiscard]] const Block* first() const { return first_; }
  /// The bytes of the first block.
  [[nodiscard]] std::span<const std::byte> front() const {
    return first_ == nullptr ? std::span<const std::byte>{} : first_->bytes();
  }

  /// Space at the end, for `grow` to take in. If that needs a new block, it is sized for `expected` bytes.
  std::span<std::byte> room(std::size_t expected) {
    if (last_ == nullptr || last_->room().empty()) {
      Block* block = pool_.take(expected);
      (last_ == nullptr ? first_ : last_->next) = block;
      last_ = block;
      capacity_ += block->capacity;
    }
    return last_->room();
  }
  void grow(std::size_t bytes) {
    last_->end += static_cast<std::uint32_t>(bytes);
    size_ += bytes;
  }

  /// `more` is how many are likely to follow.
  void append(std::span<const std::byte> bytes, std::size_t more = 0) {
    while (!bytes.empty()) {
      const std::span<std::byte> place = room(bytes.size() + more);
      const std::size_t count = std::min(place.size(), bytes.size());
      std::memcpy(place.data(), bytes.data(), count);
      grow(count);
      bytes = bytes.subspan(count);
    }
  }

  /// Takes all that `other` holds, which must be of the same pool.
  void splice(ByteChain& other) {
    if (other.first_ == nullptr) return;
    (last_ == nullptr ? first_ : last_->next) = std::exchange(other.first_, nullptr);
    last_ = std::exchange(other.last_, nullptr);
    size_ += std::exchange(other.size_, 0);
    capacity_ += std::exchange(other.capacity_, 0);
  }

  /// Describes the first bytes, in whole blocks until it has `enough`.
  [[nodiscard]] std::span<const iovec> gather(std::span<iovec> parts, std::size_t enough) const {
    std::size_t count = 0;
    std::size_t total = 0;
    for (const Block* block = first_; block != nullptr && count < parts.size() && total < enough;
         block = block->next) {
      const std::span<const std::byte> bytes = block->bytes();
      parts[count++] = {const_cast<std::byte*>(bytes.data()),
                        bytes.size()};  // NOLINT(*-const-cast): iovec has none
      total += bytes.size();
    }
    return parts.first(count);
  }

  void consume(std::size_t bytes) {
    size_ -= bytes;
    while (first_ != nullptr && first_->bytes().size() <= bytes) {
      bytes -= first_->bytes().size();
      capacity_ -= first_->capacity;
      pool_.give_back(std::exchange(first_, first_->next));
    }
    if (first_ == nullptr) {
      last_ = nullptr;
    } else {
      first_->begin += static_cast<std::uint32_t>(bytes);
    }
  }
  void clear() { consume(size_); }

 private:
  BlockPool& pool_;
  Block* first_ = nullptr;
  Block* last_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace margay::nf
