#pragma once

#include <algorithm>
#include <cstring>
#include <random>
#include <span>
#include <vector>

namespace margay::bench {

/// A body is its number, and then a slice of noise that the number chooses.
class Bodies {
 public:
  explicit Bodies(unsigned bytes) : bytes_{bytes}, noise_(bytes + kSlices) {
    std::minstd_rand chance{bytes};
    std::ranges::generate(noise_, [&] { return static_cast<std::byte>(chance()); });
  }

  [[nodiscard]] unsigned bytes() const { return bytes_; }

  /// What follows the number.
  [[nodiscard]] std::span<const std::byte> slice(std::uint64_t number) const {
    return {&noise_[number % kSlices], bytes_ - sizeof number};
  }

  void write(std::byte* body, std::uint64_t number) const {
    std::memcpy(body, &number, sizeof number);
    std::memcpy(body + sizeof number, &noise_[number % kSlices], bytes_ - sizeof number);
  }

  [[nodiscard]] bool matches(std::span<const std::byte> body, std::uint64_t number) const {
    return body.size() == bytes_ && std::memcmp(body.data(), &number, sizeof number) == 0 &&
           std::memcmp(body.data() + sizeof number, &noise_[number % kSlices], bytes_ - sizeof number) == 0;
  }

 private:
  static constexpr unsigned kSlices = 4093;

  unsigned bytes_;
  std::vector<std::byte> noise_;
};

}  // namespace margay::bench
