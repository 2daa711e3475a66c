#pragma once

#include <cstring>
#include <deque>
#include <utility>
#include <vector>

#include "host/link/link.hpp"
#include "ring/layout.hpp"

namespace margay::testing {

/// A queue pair whose every round trip takes the same number of ticks, so that a test can count the trips
/// that a request waits for. A chain takes effect at the host after half of them.
class TimedLink final : public nf::Link {
 public:
  TimedLink(std::span<std::byte> region, const ring::LinkLayout& layout, unsigned round_trip)
      : region_{region},
        layout_{layout},
        round_trip_{round_trip},
        mirror_(region.size()),
        landing_(std::size_t{nf::kMaxLooks} * ring::kMaxSlotBytes),
        done_(layout.workers.size()) {}

  void tick() {
    ++now_;
    for (Flight& flight : flights_) {
      if (now_ - flight.posted_at == round_trip_ / 2) arrive(flight);
    }
    for (; !flights_.empty() && now_ - flights_.front().posted_at == round_trip_;
         flights_.pop_front(), ++completed_) {
      for (const Move& move : flights_.front().reads)
        std::memcpy(move.to, move.bytes.data(), move.bytes.size());
    }
  }
  [[nodiscard]] unsigned writes() const { return writes_; }
  [[nodiscard]] unsigned reads() const { return reads_; }

  [[nodiscard]] std::byte* image() override { return mirror_.data(); }
  [[nodiscard]] std::byte* landing() override { return landing_.data(); }
  [[nodiscard]] unsigned send_queue_depth() const override { return 256; }
  [[nodiscard]] std::span<const ring::Counter> done() const override { return done_; }
  Progress poll() override { return {.chains = std::exchange(completed_, 0)}; }

  void post(const nf::Chain& chain, std::span<const ring::Counter> published) override {
    Flight& flight = flights_.emplace_back(Flight{now_, {}, {}});
    const auto write = [&](std::uint64_t at, std::span<const std::byte> bytes) {
      flight.writes.push_back({&region_[at], nullptr, {bytes.begin(), bytes.end()}});
    };
    const auto read = [&](void* to, std::uint64_t at, std::size_t bytes) {
      flight.reads.push_back({to, &region_[at], std::vector<std::byte>(bytes)});
    };
    for (const nf::Extent each : chain.writes)
      write(each.offset, std::span{mirror_}.subspan(each.offset, each.bytes));
    if (chain.publish.count > 0) write(layout_.published_at, std::as_bytes(published));
    for (const nf::Extent each : chain.reads) read(&mirror_[each.offset], each.offset, each.bytes);
    for (const nf::Look& look : chain.looks) read(look.to, look.slot.offset, look.slot.bytes);
    if (chain.poll.count > 0) read(done_.data(), layout_.done_at, done().size_bytes());
    writes_ += static_cast<unsigned>(flight.writes.size());
    reads_ += static_cast<unsigned>(flight.reads.size());
  }

 private:
  struct Move {
    void* to;
    const std::byte* from;
    std::vector<std::byte> bytes;
  };
  struct Flight {
    std::uint64_t posted_at;
    std::vector<Move> writes, reads;
  };

  static void arrive(Flight& flight) {
    for (const Move& move : flight.writes) std::memcpy(move.to, move.bytes.data(), move.bytes.size());
    for (Move& move : flight.reads) std::memcpy(move.bytes.data(), move.from, move.bytes.size());
  }

  std::span<std::byte> region_;
  const ring::LinkLayout& layout_;
  unsigned round_trip_;
  std::vector<std::byte> mirror_;
  std::vector<std::byte> landing_;
  std::vector<ring::Counter> done_;
  std::deque<Flight> flights_;
  std::uint64_t now_ = 0;
  unsigned completed_ = 0;
  unsigned writes_ = 0;
  unsigned reads_ = 0;
};

}  // namespace margay::testing
