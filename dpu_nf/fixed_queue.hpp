#pragma once

#include <bit>
#include <cassert>
#include <cstddef>
#include <vector>

namespace margay::nf {

/// A FIFO that allocates once. Its user keeps within the capacity.
template <class T>
class FixedQueue {
 public:
  explicit FixedQueue(std::size_t capacity) : items_(std::bit_ceil(capacity)), mask_{items_.size() - 1} {}

  [[nodiscard]] std::size_t size() const { return back_ - front_; }
  [[nodiscard]] bool empty() const { return back_ == front_; }
  [[nodiscard]] const T& front() const { return (*this)[0]; }
  [[nodiscard]] const T& operator[](std::size_t place) const { return items_[(front_ + place) & mask_]; }

  void push(const T& item) {
    assert(size() < items_.size());
    items_[back_++ & mask_] = item;
  }
  void push_front(const T& item) {
    assert(size() < items_.size());
    items_[--front_ & mask_] = item;
  }
  T pop() {
    assert(!empty());
    return items_[front_++ & mask_];
  }

 private:
  std::vector<T> items_;
  std::size_t mask_;
  std::size_t front_ = 0;
  std::size_t back_ = 0;
};

}  // namespace margay::nf
