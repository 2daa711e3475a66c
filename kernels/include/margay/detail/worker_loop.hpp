#pragma once

#include "../batch.hpp"
#include "lookout.hpp"

namespace margay::detail {

/// The worker's side of the ring protocol, for both backends. Every lane of a worker runs it. The lookouts
/// alone read the counters and the mailbox; the others learn what they found through the state and a sync.
class WorkerLoop {
 public:
  MARGAY_FN WorkerLoop(WorkerState& state, std::byte* on_chip, const Lane& lane)
      : state_{state},
        spec_{state.spec},
        on_chip_{on_chip},
        batch_{state, on_chip, lane},
        team_{batch_.team()} {}

  template <class Kernel>
  MARGAY_FN Turn serve_once(const Kernel& kernel) {
    if (team_.lane() < kLookouts) {
      const Step next = next_step(state_);
      if (team_.leads()) {
        state_.step = next;
        mark_inside(next == Step::kServe || next == Step::kExpress);
      }
    }
    team_.sync();
    const Step step = state_.step;
    if (step == Step::kObey) return obey();
    if (step != Step::kNone && load_table()) {
      if (batch_.size() > 0) kernel.serve(batch_);
      team_.sync();
      step == Step::kExpress ? finish_express() : finish_batch();
      return Turn::kWorked;
    }
    team_.sync();
    if (step != Step::kNone && team_.leads()) report_violation();
    return Turn::kIdle;
  }

 private:
  MARGAY_FN Turn obey() {
    const std::uint32_t word = state_.order;
    const Order order = order_of(word);
    if (order == Order::kServe) {
      clear(spec_.region + spec_.requests.offset, spec_.requests.bytes);
      clear(spec_.region + spec_.replies.offset, spec_.replies.bytes);
      clear(spec_.region + ring::slots_after(spec_.replies), std::uint64_t{2} * spec_.mailbox->slot_bytes);
      clear(held_requests(state_), kMostHeldBytes + sizeof state_.results);
      clear(spec_.own, spec_.own_bytes);
      clear(on_chip_, spec_.on_chip_bytes);
    }
    team_.sync();
    if (team_.leads()) {
      state_.published = nullptr;
      if (order == Order::kServe) begin_connection();
      store_release(spec_.mailbox->acknowledged, word);
    }
    return order == Order::kExit ? Turn::kExited : Turn::kWorked;
  }

  MARGAY_FN void clear(std::byte* memory, std::uint64_t bytes) const {
    auto* chunks = reinterpret_cast<Chunk*>(memory);
    for (std::uint64_t i = team_.lane(); i < bytes / sizeof(Chunk); i += team_.size()) chunks[i] = {};
  }

  MARGAY_FN void begin_connection() {
    Mailbox& mailbox = *spec_.mailbox;
    state_.published = mailbox.published;
    state_.done = mailbox.done;
    state_.by_flow = mailbox.by_flow != 0 ? 1 : 0;
    state_.has_envelopes = mailbox.has_envelopes != 0 ? 1 : 0;
    state_.calls_on_chip = mailbox.calls_on_chip;
    state_.shares_state = mailbox.shares_state;
    state_.slot_cells =
        static_cast<std::uint8_t>(mailbox.uses_slots != 0 ? mailbox.slot_bytes / sizeof(ring::Cell) : 0);
    state_.tag = {ring::kFirstTag};
    state_.reply_words = 0;
    state_.fresh = 1;
    state_.served = state_.announced = ring::kFirstCount;
    state_.request_at = state_.reply_at = state_.unsound = 0;
    store_release(*state_.published, ring::Counter::of(ring::kFirstCount).word);
    store_release(*state_.done, ring::Counter::of(ring::kFirstCount).word);
    store_release(mailbox.violated, 0U);
  }

  /// Completes the state's copy of the batch's table, and checks that copy, which the DPU cannot change.
  MARGAY_FN bool load_table() {
    const ring::BatchHeader header = state_.header;
    if (!sound(header)) return false;
    const std::uint32_t wanted =
        holds_bodies(state_) ? header.request_bytes : ring::request_table_bytes(header.requests());
    if (const std::uint32_t held = eager_bytes(spec_); state_.step == Step::kServe && wanted > held) {
      const unsigned chunks = (wanted - held) / ring::kAlignment;
      team_.copy(View{reinterpret_cast<Chunk*>(held_requests(state_) + held), chunks},
                 {reinterpret_cast<const Chunk*>(next_in_ring(state_) + held), chunks});
      team_.sync();
    }
    for (const unsigned i : team_.share(header.requests())) {
      if (!ring::Places{state_.descriptors[i], header.wide()}.lie_in(header))
        store_release(state_.unsound, 1U);
      state_.results[i] = {ring::Outcome::kKernelError, 0};
    }
    team_.sync();
    return state_.unsound == 0;
  }

  [[nodiscard]] MARGAY_FN bool sound(const ring::BatchHeader& header) const {
    if (state_.step == Step::kExpress) {
      const std::uint32_t capacity = Slots{state_}.capacity();
      if (header.count != 1 || header.request_bytes > capacity || header.reply_bytes > capacity) return false;
    }
    return header.sequence == state_.served + 1 &&
           state_.announced - state_.served <= ring::kBatchesPerWorker &&
           ring::fits(header, spec_.max_batch, spec_.requests, spec_.replies);
  }

  MARGAY_FN void finish_batch() {
    void* replies = reply_batch(state_);
    auto* results = static_cast<ring::Result*>(replies);
    for (const unsigned i : team_.share(state_.header.requests())) results[i] = state_.results[i];
    if (state_.header.count == 0 && team_.leads()) *static_cast<ring::BatchHeader*>(replies) = state_.header;
    team_.sync();
    if (!team_.leads()) return;
    if (state_.header.count != 0) state_.fresh = 0;
    state_.request_at = spec_.requests.after(state_.request_at, state_.header.request_bytes);
    state_.reply_at = spec_.replies.after(state_.reply_at, state_.header.reply_bytes);
    // Pairs with the DPU's acquire or READ. Through the sync, it covers what every lane wrote.
    store_release(*state_.done, ring::Counter::of(++state_.served).word);
    if (!goes_on_unmarked()) mark_inside(false);
  }

  /// The rings and their counters stay as they are.
  MARGAY_FN void finish_express() {
    const std::uint8_t words = Slots{state_}.reply(team_);
    team_.sync();
    if (!team_.leads()) return;
    state_.fresh = 0;
    state_.tag = state_.tag.next();
    state_.reply_words = words;
    mark_inside(false);
  }

  MARGAY_FN void report_violation() {
    state_.published = nullptr;
    store_release(spec_.mailbox->violated, 1U);
    mark_inside(false);
  }

  /// The host cannot read rings in GPU memory, so this is how it finds a worker that is stuck or has faulted.
  MARGAY_FN void mark_inside(bool inside) {
    if (inside != (state_.pulse % 2 == 1)) store_relaxed(spec_.mailbox->pulse, ++state_.pulse);
  }

#ifdef __CUDA_ARCH__
  /// A mark crosses the bus, and the next reply's fence waits for it. So batches that follow each other
  /// without a pause count as one, for up to a millisecond.
  __device__ bool goes_on_unmarked() {
    constexpr std::uint64_t kMostUnmarkedNanoseconds = 1'000'000;
    if (state_.announced == state_.served) return false;
    const std::uint64_t now = now_ns();
    if (now - marked_at_ < kMostUnmarkedNanoseconds) return true;
    marked_at_ = now;
    return false;
  }
  std::uint64_t marked_at_ = 0;
#else
  static bool goes_on_unmarked() { return false; }
#endif

  WorkerState& state_;
  const WorkerSpec& spec_;
  std::byte* on_chip_;
  Batch batch_;
  Team team_;
};

}  // namespace margay::detail
