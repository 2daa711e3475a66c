#pragma once

#include <cstring>

#include "view.hpp"

namespace margay {
namespace detail {

/// The widest load and store of a GPU thread.
struct alignas(16) Chunk {
  std::uint64_t low, high;
};

/// One lane's indices below some bound.
class Share {
 public:
  struct Iterator {
    unsigned index, step;
    MARGAY_FN unsigned operator*() const { return index; }
    MARGAY_FN void operator++() { index += step; }
    MARGAY_FN bool operator!=(unsigned bound) const { return index < bound; }
  };

  MARGAY_FN Share(unsigned first, unsigned bound, unsigned step) : first_{first, step}, bound_{bound} {}
  [[nodiscard]] MARGAY_FN Iterator begin() const { return first_; }
  [[nodiscard]] MARGAY_FN unsigned end() const { return bound_; }

 private:
  Iterator first_;
  unsigned bound_;
};

/// Chunks that a lane loads before it stores any, since a load may be a round trip over PCIe. A fourth
/// takes a small kernel from 40 registers to 48, so that fewer workers fit.
inline constexpr unsigned kLoadsInFlight = 3;
/// With this many lanes, a copy's last bytes are loaded together with its first.
inline constexpr unsigned kLanesForTail = 4;

}  // namespace detail

/// Lanes that work together: a thread block, a warp or one thread on the GPU, and one thread on the CPU.
class Team {
 public:
  /// A team of the calling lane alone.
  Team() = default;
  MARGAY_FN Team(unsigned lane, unsigned size, const detail::Barrier* barrier)
      : lane_{lane}, size_{size}, barrier_{barrier} {}

  [[nodiscard]] MARGAY_FN unsigned lane() const { return lane_; }
  [[nodiscard]] MARGAY_FN unsigned size() const { return size_; }
  /// True for exactly one lane.
  [[nodiscard]] MARGAY_FN bool leads() const { return lane_ == 0; }

  /// This lane's part of the indices 0 to `count` - 1. Equal counts are split alike.
  [[nodiscard]] MARGAY_FN detail::Share share(unsigned count) const {
#ifdef __CUDA_ARCH__
    return {lane_, count, size_};  // Interleaved, so that a warp's accesses coalesce.
#else
    if (size_ == 1) return {0, count, 1};  // Contiguous, so that loops vectorise.
    const unsigned each = count / size_ + 1;
    return {lane_ * each, (lane_ + 1) * each < count ? (lane_ + 1) * each : count, 1};
#endif
  }

  /// Waits for every lane, and makes what each wrote visible to all. Every lane must reach it.
  MARGAY_FN void sync() const {
    if (size_ == 1) return;
#ifdef __CUDA_ARCH__
    if (size_ == detail::kWarp) {
      __syncwarp();
    } else {
      __syncthreads();
    }
#else
    barrier_->wait(barrier_->context);
#endif
  }

  /// Copies as many elements as both views hold, as fast as the backend can. It does not sync.
  template <class T>
  MARGAY_FN void copy(View<T> to, std::type_identity_t<View<const T>> from) const {
    const unsigned count = to.size() < from.size() ? to.size() : from.size();
#ifdef __CUDA_ARCH__
    unsigned copied = 0;
    const auto addresses =
        reinterpret_cast<std::uintptr_t>(to.data()) | reinterpret_cast<std::uintptr_t>(from.data());
    if constexpr (sizeof(detail::Chunk) % sizeof(T) == 0) {
      if (addresses % sizeof(detail::Chunk) == 0) {
        constexpr unsigned kPerChunk = sizeof(detail::Chunk) / sizeof(T);
        copied = size_ >= detail::kLanesForTail ? count : count / kPerChunk * kPerChunk;
        copy_aligned(reinterpret_cast<detail::Chunk*>(to.data()),
                     reinterpret_cast<const detail::Chunk*>(from.data()), count / kPerChunk,
                     copied % kPerChunk * sizeof(T));
      }
    }
    for (const unsigned i : share(count - copied)) to[copied + i] = from[copied + i];
#else
    const detail::Share mine = share(count);
    const unsigned first = *mine.begin();
    if (first < mine.end()) std::memcpy(&to[first], &from[first], (mine.end() - first) * sizeof(T));
#endif
  }

 private:
  /// The tail is up to three words and three bytes. A lane holds one of each while the chunks are copied.
  MARGAY_FN void copy_aligned(detail::Chunk* to, const detail::Chunk* from, unsigned chunks,
                              unsigned tail_bytes) const {
    using Word = std::uint32_t;
    const bool has_word = lane_ < tail_bytes / sizeof(Word);
    const bool has_byte = lane_ < tail_bytes % sizeof(Word);
    const unsigned byte_at = tail_bytes - 1 - lane_;
    const Word word = has_word ? reinterpret_cast<const Word*>(from + chunks)[lane_] : 0;
    const std::uint8_t byte = has_byte ? reinterpret_cast<const std::uint8_t*>(from + chunks)[byte_at] : 0;
    copy_chunks(to, from, chunks);
    if (has_word) reinterpret_cast<Word*>(to + chunks)[lane_] = word;
    if (has_byte) reinterpret_cast<std::uint8_t*>(to + chunks)[byte_at] = byte;
  }

  MARGAY_FN void copy_chunks(detail::Chunk* to, const detail::Chunk* from, unsigned count) const {
    for (unsigned first = lane_; first < count; first += detail::kLoadsInFlight * size_) {
      detail::Chunk held[detail::kLoadsInFlight] = {};  // NOLINT(modernize-avoid-c-arrays): for device code
      for (unsigned i = 0; i < detail::kLoadsInFlight; ++i) {
        if (const unsigned at = first + i * size_; at < count) held[i] = from[at];
      }
      for (unsigned i = 0; i < detail::kLoadsInFlight; ++i) {
        if (const unsigned at = first + i * size_; at < count) to[at] = held[i];
      }
    }
  }

  unsigned lane_ = 0;
  unsigned size_ = 1;
  const detail::Barrier* barrier_ = nullptr;
};

}  // namespace margay
