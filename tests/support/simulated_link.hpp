#pragma once

#include <deque>
#include <random>
#include <vector>

#include "host/link/link.hpp"
#include "ring/layout.hpp"

namespace margay::testing {

/// An RC queue pair that takes every liberty that verbs allows, by a seeded choice at each `step`:
///
///   - a work request moves in pieces, in any order, so counters tear and a batch is briefly partial;
///   - a WRITE reads its source late, and may overtake an earlier READ;
///   - READs sample memory in any order, and a READ whose response was lost samples it again;
///   - completions come late.
///
/// It keeps only that WRITEs land in order, and that a READ sees earlier WRITEs.
class SimulatedLink final : public nf::Link {
 public:
  struct Options {
    unsigned send_queue_depth = 256;
    /// False models a GPU whose running kernels may see a counter before the batch that preceded it,
    /// until a READ pushes the batch in.
    bool orders_writes = true;
    unsigned most_pieces = 0;
  };

  SimulatedLink(std::span<std::byte> region, const ring::LinkLayout& layout, Options options,
                std::mt19937& random);

  /// Moves one piece, or completes one chain.
  void step();
  [[nodiscard]] std::size_t looks() const { return looks_; }
  [[nodiscard]] std::size_t pieces_gathered() const { return pieces_gathered_; }
  void break_down() { broken_ = true; }

  [[nodiscard]] std::byte* image() override { return mirror_.data(); }
  [[nodiscard]] std::byte* landing() override { return landing_.data(); }
  [[nodiscard]] unsigned most_pieces() const override { return options_.most_pieces; }
  [[nodiscard]] bool can_gather(nf::Piece /*piece*/) const override { return true; }
  void halt() override { break_down(); }
  [[nodiscard]] unsigned send_queue_depth() const override { return options_.send_queue_depth; }
  [[nodiscard]] std::span<const ring::Counter> done() const override { return done_; }
  /// Throws if the chain overruns the send queue.
  void post(const nf::Chain& chain, std::span<const ring::Counter> published) override;
  Progress poll() override;

 private:
  enum class Verb : std::uint8_t { kWriteBatch, kWriteCounters, kRead };

  struct Piece {
    std::byte* to;
    const std::byte* from;
    std::size_t bytes;
  };

  struct WorkRequest {
    Verb verb;
    std::vector<Piece> whole;
    std::vector<Piece> left;
    bool signalled = false;
    bool resent = false;
    std::vector<ring::Counter> copied;
  };

  struct Delayed {
    std::byte* to;
    std::vector<std::byte> bytes;
  };

  WorkRequest& add(Verb verb, std::vector<Piece> whole);
  void add_writes(const nf::Chain& chain);
  void cut(WorkRequest& request);
  void advance(WorkRequest& request);
  void land_delayed(std::size_t count);
  void complete_oldest_chain();
  std::size_t below(std::size_t bound) { return random_() % bound; }

  std::span<std::byte> region_;
  std::uint64_t published_at_;
  std::uint64_t done_at_;
  Options options_;
  std::mt19937& random_;
  std::vector<std::byte> mirror_;
  std::vector<std::byte> landing_;
  std::vector<ring::Counter> done_;
  std::size_t looks_ = 0;
  std::size_t pieces_gathered_ = 0;
  std::byte flushed_{};
  std::deque<WorkRequest> queue_;
  std::deque<Delayed> delayed_;
  std::size_t unpolled_work_requests_ = 0;
  unsigned unpolled_chains_ = 0;
  bool broken_ = false;
};

}  // namespace margay::testing
