#pragma once

#include "slots.hpp"

/// How a worker learns of its next step: an order, an express request, or a batch in its ring.
///
/// A DPU uses the slot only while the worker is idle, and may publish a batch right behind it. So the slot is
/// read after `published`, and its request goes first.
namespace margay::detail {

/// Takes in a value of `published`, and says whether a batch waits.
MARGAY_FN inline bool hear(WorkerState& state, ring::Counter published) {
  if (published.whole()) state.announced = published.count();
  return state.announced != state.served;
}

#ifdef __CUDA_ARCH__

/// The lanes that call `next_step`.
inline constexpr unsigned kLookouts = kWarp;

/// What `next_step` has loaded of a batch in the ring, before its size was known.
__device__ inline std::uint32_t eager_bytes(const WorkerSpec& spec) {
  constexpr std::uint32_t kOneLoad = kWarp * sizeof(Chunk);
  return spec.requests.batch_cap < kOneLoad ? spec.requests.batch_cap : kOneLoad;
}

/// For the leader. Both loads leave before either is used, so they cross the bus together.
__device__ inline Step read_counters(WorkerState& state, bool behind, bool checks_mail) {
  std::uint32_t& mail = state.spec.mailbox->order;
  const std::uint32_t order = checks_mail ? load_relaxed(mail) : state.order;
  const bool listens = state.published != nullptr && !behind;
  const ring::Counter published{listens ? begin_acquire(*state.published) : 0};
  if (order != state.order) {
    state.order = load_acquire(mail);  // Pairs with the host's release.
    return Step::kObey;
  }
  if (!listens) return behind ? Step::kServe : Step::kNone;
  if (!hear(state, published)) return Step::kNone;
  // Pairs with the DPU's release over shm. Over verbs, the NIC wrote the batch before the counter.
  finish_acquire();
  return Step::kServe;
}

/// A GPU thread has nothing else to do, so it waits here.
__device__ inline Step next_step(WorkerState& state) {
  constexpr unsigned kPollsPerMailCheck = 256;
  constexpr unsigned kPollsBeforeNaps = 4096;
  constexpr unsigned kNapNanoseconds = 4000;
  __syncwarp();  // The leader has just ended the last step.
  const Slots slots{state};
  const bool leads = threadIdx.x == 0;
  const bool parked = state.published == nullptr;
  const bool behind = __any_sync(~0U, leads && !parked && state.announced != state.served) != 0;
  for (unsigned idle_polls = 0;; idle_polls += idle_polls < kPollsBeforeNaps) {
    const bool checks_mail = leads && ++state.polls % kPollsPerMailCheck == 0;
    const Slots::Glimpse seen = behind ? Slots::Glimpse{} : slots.glimpse();
    const auto step = static_cast<Step>(
        __shfl_sync(~0U, leads ? static_cast<unsigned>(read_counters(state, behind, checks_mail)) : 0, 0));
    if (step == Step::kObey) return step;
    if (slots.take(seen)) return Step::kExpress;
    if (step == Step::kServe) break;
    if (parked || (state.spec.naps != 0 && idle_polls == kPollsBeforeNaps)) __nanosleep(kNapNanoseconds);
  }
  __syncwarp();  // This puts every lane's loads after the leader's acquire.
  const Slots::Glimpse again = slots.glimpse();
  const bool loads = threadIdx.x * sizeof(Chunk) < eager_bytes(state.spec);
  const Chunk chunk = loads ? reinterpret_cast<const Chunk*>(next_in_ring(state))[threadIdx.x] : Chunk{};
  if (slots.take(again)) return Step::kExpress;
  if (loads) reinterpret_cast<Chunk*>(held_requests(state))[threadIdx.x] = chunk;
  return Step::kServe;
}

#else

inline constexpr unsigned kLookouts = 1;

inline std::uint32_t eager_bytes(const WorkerSpec& /*spec*/) { return sizeof(ring::BatchHeader); }

inline Step next_step(WorkerState& state) {
  // Pairs with the host's release.
  if (const std::uint32_t order = load_acquire(state.spec.mailbox->order); order != state.order) {
    state.order = order;
    return Step::kObey;
  }
  if (state.published == nullptr) return Step::kNone;
  // Pairs with the DPU's release over shm. Over verbs, the NIC wrote the batch before the counter.
  const bool waits = state.announced != state.served || hear(state, {load_acquire(*state.published)});
  if (Slots{state}.take()) return Step::kExpress;
  if (!waits) return Step::kNone;
  std::memcpy(&state.header, next_in_ring(state), sizeof state.header);
  return Step::kServe;
}

#endif

}  // namespace margay::detail
