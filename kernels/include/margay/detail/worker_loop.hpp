#pragma once

#include "../batch.hpp"
#include "memory_order.hpp"

namespace margay::detail {

/// The worker's side of the ring protocol, for both backends. Every lane of a worker runs it. The leader
/// alone reads the counters and the mailbox; the others learn what it found through the desk and a sync.
class WorkerLoop {
 public:
  MARGAY_FN WorkerLoop(Desk& desk, std::byte* on_chip, const Lane& lane)
      : desk_{desk}, site_{desk.site}, on_chip_{on_chip}, batch_{desk, on_chip, lane}, team_{batch_.team()} {}

  template <class Kernel>
  MARGAY_FN Turn serve_once(const Kernel& kernel) {
    if (team_.leads()) {
      desk_.step = next_step();
      if (desk_.step == Step::kServe) beat();
    }
    team_.sync();
    const Step step = desk_.step;
    if (step == Step::kObey) return obey();
    if (step == Step::kServe && load_table()) {
      if (batch_.size() > 0) kernel.serve(batch_);
      finish_batch();
      return Turn::kWorked;
    }
    team_.sync();
    if (step == Step::kServe && team_.leads()) report_violation();
    return Turn::kIdle;
  }

 private:
#ifdef __CUDA_ARCH__
  /// The mailbox is a PCIe round trip away, during which a request would wait.
  static constexpr unsigned kPollsPerMailCheck = 256;
  /// Descriptors that are read along with the header, before their count is known, to save a round trip.
  static constexpr unsigned kEagerDescriptors = 31;

  /// A GPU thread has nothing else to do, so it waits here.
  MARGAY_FN Step next_step() {
    constexpr unsigned kPollsBeforeNaps = 4096;
    constexpr unsigned kNapNanoseconds = 4000;
    for (unsigned idle_polls = 0;; idle_polls += idle_polls < kPollsBeforeNaps) {
      if (const Step step = poll(); step != Step::kNone) return step;
      if (desk_.published == nullptr || (site_.naps != 0 && idle_polls == kPollsBeforeNaps)) {
        __nanosleep(kNapNanoseconds);
      }
    }
  }
#else
  static constexpr unsigned kPollsPerMailCheck = 1;
  static constexpr unsigned kEagerDescriptors = 0;

  Step next_step() { return poll(); }
#endif

  MARGAY_FN Step poll() {
    if (++desk_.polls % kPollsPerMailCheck == 0) {
      // Pairs with the host's release of `order`.
      if (const std::uint32_t order = load_acquire(site_.mailbox->order); order != desk_.order) {
        desk_.order = order;
        return Step::kObey;
      }
    }
    if (desk_.published == nullptr) return Step::kNone;
    if (desk_.announced == desk_.served) {
      // Pairs with the DPU's release over shm. Over verbs, the NIC wrote the batch before the counter.
      const ring::Counter published{load_acquire(*desk_.published)};
      if (published.whole()) desk_.announced = published.count();
    }
    return desk_.announced == desk_.served ? Step::kNone : Step::kServe;
  }

  MARGAY_FN Turn obey() {
    const std::uint32_t word = desk_.order;
    const Order order = order_of(word);
    if (order == Order::kServe) {
      clear(site_.region + site_.requests.offset, site_.requests.bytes);
      clear(site_.region + site_.replies.offset, site_.replies.bytes);
      clear(site_.own, site_.own_bytes);
      clear(on_chip_, site_.on_chip_bytes);
    }
    team_.sync();
    if (team_.leads()) {
      desk_.published = nullptr;
      if (order == Order::kServe) begin_connection();
      store_release(site_.mailbox->acknowledged, word);
    }
    return order == Order::kExit ? Turn::kExited : Turn::kWorked;
  }

  MARGAY_FN void clear(std::byte* memory, std::uint64_t bytes) const {
    auto* chunks = reinterpret_cast<Chunk*>(memory);
    for (std::uint64_t i = team_.lane(); i < bytes / sizeof(Chunk); i += team_.size()) chunks[i] = {};
  }

  MARGAY_FN void begin_connection() {
    Mailbox& mailbox = *site_.mailbox;
    desk_.published = mailbox.published;
    desk_.done = mailbox.done;
    desk_.by_flow = mailbox.by_flow;
    desk_.served = desk_.announced = ring::kFirstCount;
    desk_.request_at = desk_.reply_at = desk_.unsound = 0;
    store_release(*desk_.published, ring::Counter::of(ring::kFirstCount).word);
    store_release(*desk_.done, ring::Counter::of(ring::kFirstCount).word);
    store_release(mailbox.violated, 0U);
  }

  /// Copies the batch's table to the desk and checks that copy, which the DPU cannot change afterwards.
  MARGAY_FN bool load_table() {
    const std::byte* batch = site_.region + site_.requests.offset + desk_.request_at;
    const auto* table = reinterpret_cast<const Chunk*>(batch);
    const unsigned table_room = site_.requests.batch_cap / ring::kAlignment - 1;
    const unsigned eager = table_room <= kEagerDescriptors ? table_room : kEagerDescriptors;
    for (const unsigned i : team_.share(1 + eager)) {
      load_chunk(i == 0 ? static_cast<void*>(&desk_.header) : &desk_.descriptors[i - 1], table[i]);
    }
    team_.sync();

    const ring::BatchHeader header = desk_.header;
    if (!sound(header)) return false;
    for (const unsigned i : team_.share(header.count)) {
      if (i + 1 > eager) load_chunk(&desk_.descriptors[i], table[i + 1]);
      if (!sound(desk_.descriptors[i], header)) store_release(desk_.unsound, 1U);
      desk_.results[i] = {ring::Outcome::kKernelError, 0};
    }
    team_.sync();
    return desk_.unsound == 0;
  }

  MARGAY_FN static void load_chunk(void* to, const Chunk& from) {
#ifdef __CUDA_ARCH__
    *static_cast<Chunk*>(to) = from;
#else
    std::memcpy(to, &from, sizeof from);
#endif
  }

  [[nodiscard]] MARGAY_FN bool sound(const ring::BatchHeader& header) const {
    return header.sequence == desk_.served + 1 && desk_.announced - desk_.served <= ring::kBatchesPerWorker &&
           header.count <= site_.max_batch &&
           (header.request_bytes | header.reply_bytes) % ring::kAlignment == 0 &&
           header.request_bytes >= ring::request_table_bytes(header.count) &&
           header.request_bytes <= site_.requests.batch_cap &&
           header.reply_bytes >= ring::reply_table_bytes(header.count) &&
           header.reply_bytes <= site_.replies.batch_cap;
  }

  MARGAY_FN static bool sound(ring::Descriptor call, const ring::BatchHeader& header) {
    return call.body_at * ring::kAlignment + call.body_bytes <= header.request_bytes &&
           call.room_at * ring::kAlignment + call.room_bytes <= header.reply_bytes;
  }

  MARGAY_FN void finish_batch() {
    team_.sync();
    void* replies = site_.region + site_.replies.offset + desk_.reply_at;
    auto* results = static_cast<ring::Result*>(replies);
    for (const unsigned i : team_.share(desk_.header.count)) results[i] = desk_.results[i];
    if (desk_.header.count == 0 && team_.leads()) *static_cast<ring::BatchHeader*>(replies) = desk_.header;
    team_.sync();
    if (!team_.leads()) return;
    desk_.request_at = site_.requests.after(desk_.request_at, desk_.header.request_bytes);
    desk_.reply_at = site_.replies.after(desk_.reply_at, desk_.header.reply_bytes);
    // Pairs with the DPU's acquire or READ. Through the sync, it covers what every lane wrote.
    store_release(*desk_.done, ring::Counter::of(++desk_.served).word);
    beat();
  }

  MARGAY_FN void report_violation() {
    desk_.published = nullptr;
    store_release(site_.mailbox->violated, 1U);
    beat();
  }

  /// The host cannot read rings in GPU memory, so this is how it finds a worker that is stuck or has faulted.
  MARGAY_FN void beat() { store_relaxed(site_.mailbox->pulse, ++desk_.pulse); }

  Desk& desk_;
  const Site& site_;
  std::byte* on_chip_;
  Batch batch_;
  Team team_;
};

}  // namespace margay::detail
