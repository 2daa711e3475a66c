#pragma once

#include <algorithm>
#include <span>
#include <string_view>
#include <vector>

namespace margay::client {

/// Bytes that are added at the back and dropped from the front, and always lie in one piece.
class ByteQueue {
 public:
  [[nodiscard]] std::string_view bytes() const { return {store_.data() + begin_, size()}; }
  [[nodiscard]] std::size_t size() const { return end_ - begin_; }

  /// Space at the back, of which `grow` then adds a part.
  std::span<char> room(std::size_t count) {
    if (store_.size() - end_ < count) make_room(count);
    return {store_.data() + end_, count};
  }
  void grow(std::size_t count) { end_ += count; }

  void append(std::string_view more) {
    std::ranges::copy(more, room(more.size()).begin());
    grow(more.size());
  }

  void drop(std::size_t count) {
    begin_ += count;
    if (begin_ == end_) begin_ = end_ = 0;
  }

 private:
  /// It leaves as much to spare as it moves, so that a long queue is not moved for each message.
  void make_room(std::size_t count) {
    if (begin_ > 0) std::ranges::copy(bytes(), store_.begin());
    end_ = size();
    begin_ = 0;
    store_.resize(std::max(store_.size(), 2 * end_ + count));
  }

  std::vector<char> store_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
};

}  // namespace margay::client
