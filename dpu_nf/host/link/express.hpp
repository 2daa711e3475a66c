#pragma once

#include <array>
#include <optional>
#include <vector>

#include "base/clock.hpp"
#include "fixed_queue.hpp"
#include "host/link/link.hpp"
#include "ring/layout.hpp"

namespace margay::nf {

/// The DPU's end of a link's express slots. ring/rails.hpp has their protocol.
///
/// No counter tells of a reply, so its slot is read until it proves whole. Over verbs several READs are under
/// way at once, a part of a round trip apart, so that one passes the slot soon after the reply is there.
class Express {
 public:
  Express(const ring::LinkLayout& layout, Link& link, Duration lost_after);

  /// Writes a batch into the image of the worker's request slot, and returns what the link must write.
  Extent send(std::uint32_t worker, std::span<const std::byte> batch, std::uint32_t reply_bytes, Time now);
  /// Where that batch's reply batch will be.
  [[nodiscard]] const std::byte* reply_of(std::uint32_t worker) const {
    return slots_[place_[worker]].reply.data();
  }

  [[nodiscard]] bool awaits_replies() const { return !awaited_.empty(); }
  /// Up to `most` that are due. On an idle link, that is one for every reply.
  std::span<const Look> take_looks(std::size_t most, bool link_is_idle, Time now);
  /// Takes in the oldest look. Returns its worker, if it has brought that worker's reply.
  std::optional<std::uint32_t> take_in(Time now);
  /// Whether a slot has held neither its last reply nor its next for `lost_after`.
  [[nodiscard]] bool damaged() const { return damaged_; }

 private:
  static constexpr unsigned kLooksPerTrip = 4;

  struct Slots {
    alignas(ring::kAlignment) std::array<std::byte, ring::kMaxMessageBytes> reply{};
    std::uint32_t worker = 0;
    std::uint64_t requests_at = 0, replies_at = 0;
    std::uint64_t answered = 0;  ///< Requests so far.
    ring::Tag tag{ring::kFirstTag};
    ring::Tag last_tag{0};  ///< The cells of a new slot are zero, which this tag is on.
    std::uint32_t request_words = 0, reply_words = 0;  ///< Of the last of each.
    std::uint32_t cells_to_read = 0;
    unsigned looks_out = 0;
    Time sent_at, next_look_at;
    std::optional<Time> torn_since;
  };
  struct PostedLook {
    Slots* slots = nullptr;
    std::uint64_t request = 0;
    const std::byte* seen = nullptr;
    Time posted_at;
  };

  void watch_for_damage(Slots& slots, const ring::Cell* seen, Time now);

  std::byte* image_;
  std::byte* landing_;  ///< Null where the slots are read in place.
  Duration lost_after_;
  std::vector<Slots> slots_;
  std::vector<std::uint32_t> place_;  ///< By worker: its place in `slots_`, if it has one.
  FixedQueue<Slots*> awaited_;
  FixedQueue<PostedLook> posted_{kMaxLooks};
  std::array<Look, kMaxLooks> chain_{};
  std::size_t looks_so_far_ = 0;
  Duration round_trip_{};
  bool damaged_ = false;
};

}  // namespace margay::nf
