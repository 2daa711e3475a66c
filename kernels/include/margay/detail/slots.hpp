#pragma once

#include <array>

#include "../team.hpp"
#include "memory_order.hpp"
#include "places.hpp"

namespace margay::detail {

/// A worker's end of its express slots, for one request. ring/rails.hpp has their protocol.
class Slots {
 public:
  MARGAY_FN explicit Slots(WorkerState& state)
      : state_{state},
        requests_{reinterpret_cast<ring::Cell*>(state.spec.region + ring::slots_after(state.spec.replies))},
        cells_{state.published != nullptr ? state.slot_cells : 0U},
        tag_{state.tag} {}

  /// The most bytes of a request batch, or of a reply batch.
  [[nodiscard]] MARGAY_FN std::uint32_t capacity() const { return cells_ * ring::kWordBytes; }

#ifdef __CUDA_ARCH__
  static constexpr unsigned kCellsPerLane = ring::kMaxSlotBytes / sizeof(ring::Cell) / kWarp;
  /// One lane's part of the request slot.
  struct Glimpse {
    ring::Cell cells[kCellsPerLane];
  };

  /// For the first warp. It does not wait for the loads, so others can cross the bus with them.
  [[nodiscard]] __device__ Glimpse glimpse() const {
    static_assert(kCellsPerLane == 4);
    return {{own_cell<0>(), own_cell<kWarp>(), own_cell<2 * kWarp>(), own_cell<3 * kWarp>()}};
  }

  /// For the first warp. Puts the next request in the state, if they have seen all of it.
  [[nodiscard]] __device__ bool take(const Glimpse& seen) const {
    if (cells_ == 0) return false;
    const unsigned words = ring::words_of(__shfl_sync(~0U, seen.cells[0].word, 0), cells_);
    bool landed = true;
#pragma unroll
    for (unsigned i = 0; i < kCellsPerLane; ++i)
      landed &= ring::has_landed(seen.cells[i], i * kWarp + threadIdx.x, words, tag_);
    if (__all_sync(~0U, landed) == 0) return false;
#pragma unroll
    for (unsigned i = 0; i < kCellsPerLane; ++i) {
      if (const unsigned index = i * kWarp + threadIdx.x; index < words)
        reinterpret_cast<std::uint64_t*>(held_requests(state_))[index] = seen.cells[i].word;
    }
    order_shared_state();
    return true;
  }
#else
  [[nodiscard]] bool take() const {
    return cells_ > 0 && ring::read_slot(requests_, cells_, tag_, held_requests(state_)) > 0;
  }
#endif

  /// Sends the reply that is in the state, and returns its words. Every lane calls it.
  [[nodiscard]] MARGAY_FN std::uint8_t reply(Team team) const {
    const ring::Result result = state_.results[0];
    const std::uint32_t used = state_.descriptors[0].room_at * ring::kAlignment + result.reply_bytes;
    const std::uint64_t first = static_cast<std::uint64_t>(result.outcome) |
                                std::uint64_t{result.reply_bytes} << 16U | std::uint64_t{used} << 32U;
    const std::uint32_t words = ring::words_of(first, state_.header.reply_bytes / ring::kWordBytes);
    ring::Cell* const slot = requests_ + cells_;
#ifdef __CUDA_ARCH__
    const auto* message = reinterpret_cast<const std::uint64_t*>(held_replies(state_));
    for (const unsigned index : team.share(words > state_.reply_words ? words : state_.reply_words)) {
      order_shared_state();
      store_cell(slot[index], index < words ? tag_.carry(index == 0 ? first : message[index]) : ring::Cell{});
    }
#else
    if (!team.leads()) return 0;
    std::array<std::byte, ring::kMaxMessageBytes> message;  // NOLINT(*-member-init): only `words` are sent
    std::memcpy(message.data(), held_replies(state_), std::size_t{words} * ring::kWordBytes);
    std::memcpy(message.data(), &first, sizeof first);
    ring::write_slot(slot, message.data(), words, state_.reply_words, tag_);
#endif
    return static_cast<std::uint8_t>(words);
  }

 private:
#ifdef __CUDA_ARCH__
  template <unsigned kFirst>
  [[nodiscard]] __device__ ring::Cell own_cell() const {
    return kFirst + threadIdx.x < cells_ ? load_cell<kFirst>(requests_ + threadIdx.x) : ring::Cell{};
  }

  /// A client that has its reply may next ask another worker, which must find what this one wrote.
  __device__ void order_shared_state() const {
    if (state_.shares_state != 0)
      cuda::atomic_thread_fence(cuda::memory_order_acq_rel, cuda::thread_scope_system);
  }
#endif

  WorkerState& state_;
  ring::Cell* requests_;
  std::uint32_t cells_;
  ring::Tag tag_;
};

}  // namespace margay::detail
