#pragma once

#include <cassert>
#include <span>
#include <vector>

#include "edge/edge.hpp"

namespace margay::nf {

/// What a pass leaves for the port: at most `capacity` packets.
class Outbox {
 public:
  explicit Outbox(std::size_t capacity) : replies_(capacity), releases_(capacity) {}
  Outbox(const Outbox&) = delete;
  Outbox& operator=(const Outbox&) = delete;

  /// It holds an earlier reply, so every field must be set.
  Reply& add_reply() {
    assert(next_reply_ != replies_.data() + replies_.size());
    return *next_reply_++;
  }
  void release(Origin origin) { releases_[released_++] = origin; }

  [[nodiscard]] std::span<const Reply> replies() const { return {replies_.data(), next_reply_}; }
  [[nodiscard]] std::span<const Origin> releases() const { return {releases_.data(), released_}; }
  void clear() {
    next_reply_ = replies_.data();
    released_ = 0;
  }

 private:
  std::vector<Reply> replies_;
  std::vector<Origin> releases_;
  Reply* next_reply_ = replies_.data();
  std::size_t released_ = 0;
};

}  // namespace margay::nf
