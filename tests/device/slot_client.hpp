#pragma once

#include <array>
#include <functional>
#include <optional>

#include "ring_client.hpp"

namespace margay::testing {

/// The DPU's end of one worker's express slots, a step at a time.
class SlotClient {
 public:
  using Damage = std::function<void(ring::BatchHeader&, ring::Descriptor&)>;

  SlotClient(std::byte* region, const ring::WorkerLayout& layout) : region_{region}, layout_{layout} {}

  void reset() { *this = {region_, layout_}; }

  /// Writes a request aside, and returns how many bytes of the slot must then land.
  std::size_t stage(const std::string& body, std::uint32_t sequence, const Damage& damage = {}) {
    alignas(ring::kAlignment) std::array<std::byte, ring::kMaxMessageBytes> batch{};
    ring::BatchWriter writer{batch.data(), 1, layout_.shape};
    body.copy(reinterpret_cast<char*>(writer.add(static_cast<std::uint32_t>(body.size()), 1, ticket_)),
              body.size());
    const std::uint32_t words = writer.finish(sequence).request_bytes / ring::kWordBytes;
    if (damage)
      damage(*reinterpret_cast<ring::BatchHeader*>(batch.data()),
             reinterpret_cast<ring::Descriptor*>(batch.data())[1]);
    const std::uint32_t last_words = std::exchange(words_, words);
    ring::write_slot(staged_.data(), batch.data(), words, last_words, tag_);
    return std::max(words, last_words) * sizeof(ring::Cell);
  }
  void land(std::size_t at, std::size_t bytes) {
    std::memcpy(slots() + at, reinterpret_cast<const std::byte*>(staged_.data()) + at, bytes);
  }
  void send(const std::string& body, std::uint32_t sequence, const Damage& damage = {}) {
    land(0, stage(body, sequence, damage));
  }

  /// Nothing until all of it is there.
  std::optional<DeviceAnswer> take_answer() {
    // NOLINTNEXTLINE(*-member-init): the read fills it
    alignas(ring::kAlignment) std::array<std::byte, ring::kMaxMessageBytes> batch;
    const std::uint32_t bytes = layout_.access.slot_bytes;
    if (ring::read_slot(reinterpret_cast<ring::Cell*>(slots() + bytes),
                        bytes / std::uint32_t{sizeof(ring::Cell)}, tag_, batch.data()) == 0)
      return std::nullopt;
    tag_ = tag_.next();
    const ring::Result result = ring::read_result(batch.data(), ticket_);
    return DeviceAnswer{result.ending(),
                        {reinterpret_cast<const char*>(&batch.at(ticket_.room_at)), result.bytes()}};
  }

  [[nodiscard]] std::byte* slots() const { return region_ + ring::slots_after(layout_.replies); }

 private:
  std::byte* region_;
  ring::WorkerLayout layout_;
  std::array<ring::Cell, ring::kMaxSlotBytes / sizeof(ring::Cell)> staged_{};
  ring::Tag tag_{ring::kFirstTag};
  ring::Ticket ticket_;
  std::uint32_t words_ = 0;
};

}  // namespace margay::testing
