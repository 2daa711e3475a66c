#pragma once

#include <algorithm>
#include <array>
#include <optional>
#include <random>
#include <span>
#include <utility>

#include "edge/edge.hpp"

namespace margay::nf {

/// Finds the addresses that send most to a service, in fixed memory and at the cost of a subtraction for each
/// burst. It looks at a random sample of about a thousand requests a second, or at all if there are fewer.
class SenderCensus {
 public:
  static constexpr Duration kPeriod = std::chrono::seconds{2};

  [[gnu::always_inline]] void note(std::span<const Arrival> arrivals) {
    to_pass_ -= std::ssize(arrivals);
    if (to_pass_ < 0) [[unlikely]]
      sample_from(arrivals);
  }
  [[gnu::always_inline]] void note(const IpAddress& sender) {
    if (--to_pass_ < 0) [[unlikely]]
      sample(sender);
  }

  /// Call it about once a millisecond. At the end of each period, it replaces what `told` says.
  void review(HeavySenders& told, Time now) {
    if (samples_ == 0 && stride_ > 1 && ++quiet_reviews_ == kMostQuietReviews) set_stride(stride_ / 4);
    if (samples_ > kMostSamplesPerReview) set_stride(stride_ * 2);
    if (std::exchange(samples_, 0) > 0) quiet_reviews_ = 0;
    if (!began_) began_ = now;
    if (now - *began_ < kPeriod) return;
    const double length = seconds(now - *std::exchange(began_, now));
    std::ranges::sort(entries_, std::greater{}, &Entry::own);
    told.all_per_second = static_cast<double>(std::exchange(counted_, 0)) / length;
    for (std::size_t i = 0; i < told.heaviest.size(); ++i)
      told.heaviest[i] = {entries_[i].address, static_cast<double>(entries_[i].own()) / length};
    entries_ = {};
  }

 private:
  static constexpr unsigned kMostSamplesPerReview = 4;
  static constexpr unsigned kMostQuietReviews = 8;

  /// A newcomer takes the lightest entry, count and all, as in Metwally's Space-Saving. So an address that
  /// sends over a sixteenth is never lost, and what it inherited is known not to be its own.
  struct Entry {
    [[nodiscard]] std::int64_t own() const { return count - inherited; }

    IpAddress address;
    std::int64_t count = 0;
    std::int64_t inherited = 0;
  };

  [[gnu::noinline]] void sample_from(std::span<const Arrival> arrivals) {
    while (to_pass_ < 0)
      sample(arrivals[static_cast<std::size_t>(std::ssize(arrivals) + to_pass_)].sender.address);
  }

  [[gnu::noinline]] void sample(const IpAddress& sender) {
    auto* entry = std::ranges::find(entries_, sender, &Entry::address);
    if (entry == entries_.end()) {
      entry = std::ranges::min_element(entries_, {}, &Entry::count);
      *entry = {sender, entry->count, entry->count};
    }
    entry->count += stride_;
    counted_ += stride_;
    // A pass that takes long must not be spent on samples.
    if (++samples_ % (4 * kMostSamplesPerReview) == 0) stride_ *= 2;
    to_pass_ += next_gap();
  }

  /// At random, or senders that take turns could hide from it.
  std::int64_t next_gap() { return 1 + static_cast<std::int64_t>(random_()) % (2 * stride_ - 1); }
  void set_stride(std::int64_t stride) {
    stride_ = std::max<std::int64_t>(stride, 1);
    to_pass_ = static_cast<std::int64_t>(random_()) % stride_;
    quiet_reviews_ = 0;
  }

  std::int64_t to_pass_ = 0;  ///< Requests before the next sample.
  std::int64_t stride_ = 1;   ///< How many each sample stands for.
  std::int64_t counted_ = 0;
  unsigned samples_ = 0;  ///< Since the last review.
  unsigned quiet_reviews_ = 0;
  std::optional<Time> began_;
  std::minstd_rand random_;  // NOLINT(cert-msc32-c, cert-msc51-cpp): it need only be unlike the traffic
  std::array<Entry, 16> entries_{};
};

}  // namespace margay::nf
