#pragma once

#include "abi.hpp"

/// Where the batch that a worker is serving lies: in its rings, or in its state.
namespace margay::detail {

inline constexpr std::uint32_t kMostHeldBytes =
    sizeof(WorkerState::header) + sizeof(WorkerState::descriptors);
static_assert(ring::kMaxMessageBytes <= kMostHeldBytes &&
              ring::kMaxMessageBytes <= sizeof(WorkerState::results));

MARGAY_FN inline std::byte* held_requests(WorkerState& state) {
  return reinterpret_cast<std::byte*>(&state) + offsetof(WorkerState, header);
}
MARGAY_FN inline std::byte* held_replies(WorkerState& state) {
  return reinterpret_cast<std::byte*>(&state) + offsetof(WorkerState, results);
}
MARGAY_FN inline std::byte* next_in_ring(const WorkerState& state) {
  return state.spec.region + state.spec.requests.offset + state.request_at;
}

/// A GPU fetches a small batch whole, since each later look at a body would cross the bus again.
MARGAY_FN inline bool holds_bodies(const WorkerState& state) {
#ifdef __CUDA_ARCH__
  return state.calls_on_chip != 0 && state.header.request_bytes <= kMostHeldBytes;
#else
  return state.step == Step::kExpress;
#endif
}

MARGAY_FN inline const std::byte* request_batch(WorkerState& state) {
  return holds_bodies(state) ? held_requests(state) : next_in_ring(state);
}
MARGAY_FN inline std::byte* reply_batch(WorkerState& state) {
  return state.step == Step::kExpress ? held_replies(state)
                                      : state.spec.region + state.spec.replies.offset + state.reply_at;
}

}  // namespace margay::detail
