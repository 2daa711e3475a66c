#pragma once

#include <utility>
#include <vector>

#include "host/link/link.hpp"
#include "ring/bell.hpp"
#include "ring/layout.hpp"

namespace margay::nf {

/// A link to a region that this process maps. Batches are staged and collected in place, so only the
/// counters move, and a chain completes as it is posted.
class ShmLink final : public Link {
 public:
  ShmLink(std::byte* region, const ring::LinkLayout& layout)
      : region_{region},
        published_{region + layout.published_at},
        done_at_host_{region + layout.done_at},
        bell_{layout.bell_at ? region + *layout.bell_at : nullptr},
        stride_{layout.counter_stride},
        done_(layout.workers.size()),
        stored_(layout.workers.size()) {}

  [[nodiscard]] std::byte* image() override { return region_; }
  [[nodiscard]] bool in_place() const override { return true; }
  [[nodiscard]] unsigned send_queue_depth() const override { return 1U << 16U; }
  [[nodiscard]] std::span<const ring::Counter> done() const override { return done_; }

  void post(const Chain& chain, std::span<const ring::Counter> published) override {
    for (std::uint32_t i = chain.publish.first; i < chain.publish.first + chain.publish.count; ++i) {
      // An unchanged counter is left alone, since a store would take its line from the polling worker.
      if (std::exchange(stored_[i], published[i].word) == published[i].word) continue;
      __atomic_store_n(word(published_, i), published[i].word, __ATOMIC_RELEASE);  // The worker acquires it.
    }
    for (std::uint32_t i = chain.poll.first; i < chain.poll.first + chain.poll.count; ++i) {
      done_[i].word = __atomic_load_n(word(done_at_host_, i), __ATOMIC_ACQUIRE);  // The worker released it.
      if (done_[i].word != published[i].word) wake(i);
    }
    for (const Look& look : chain.looks) wake(look.worker);
    ++completed_;
  }

  Progress poll() override { return {.chains = std::exchange(completed_, 0)}; }

 private:
  void wake(std::uint32_t worker) const {
    if (bell_ != nullptr) ring::ring_bell(bell_, word(done_at_host_, worker));
  }
  [[nodiscard]] std::uint64_t* word(std::byte* array, std::uint32_t worker) const {
    return reinterpret_cast<std::uint64_t*>(array + worker * stride_);
  }

  std::byte* region_;
  std::byte* published_;
  std::byte* done_at_host_;
  std::byte* bell_;
  std::size_t stride_;
  std::vector<ring::Counter> done_;
  std::vector<std::uint64_t> stored_;
  unsigned completed_ = 0;
};

}  // namespace margay::nf
