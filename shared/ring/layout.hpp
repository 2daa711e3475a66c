#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "ring/rails.hpp"

/// Where a connection's rings and counters lie in the region that a host lends.
namespace margay::ring {

/// What a service's kernel takes and gives.
struct Shape {
  std::uint32_t max_batch = 1;
  std::uint32_t max_body = 0;
  std::uint32_t room_bytes = 0;
  std::uint32_t room_per_byte = 0;   ///< What each byte of a body adds to `room_bytes`.
  std::uint32_t envelope_bytes = 0;  ///< For an Envelope and the longest answer. Zero if it has none.

  [[nodiscard]] std::uint32_t most_answer_bytes() const {
    return envelope_bytes - std::min(envelope_bytes, std::uint32_t{sizeof(Envelope)});
  }
  [[nodiscard]] std::uint64_t room_wanted(std::uint32_t body_bytes) const {
    return room_bytes + std::uint64_t{room_per_byte} * body_bytes;
  }
  [[nodiscard]] std::uint32_t room_for(std::uint32_t body_bytes) const {
    return static_cast<std::uint32_t>(std::min<std::uint64_t>(room_wanted(body_bytes), kMaxWideBody));
  }
  /// The same with less work, for a request that is not wide.
  [[nodiscard]] std::uint32_t narrow_room_for(std::uint32_t body_bytes) const {
    return room_bytes + room_per_byte * body_bytes;
  }
  /// Whether such a request needs a wide batch.
  [[nodiscard]] bool is_wide(std::uint32_t body_bytes) const {
    return body_bytes > kMaxBody || room_wanted(body_bytes) > kMaxBody;
  }
  [[nodiscard]] bool has_wide() const { return is_wide(max_body); }
};

/// How a worker is reached, beside its rings.
struct Access {
  bool operator==(const Access&) const = default;

  std::uint32_t slot_bytes = 0;  ///< Of each of its two express slots. Zero if it has none.
  bool across_bus = false;       ///< It is on a GPU, and its rings are in host memory.
};

/// A body or a room of this size is worth starting on a line of the bus.
inline constexpr std::uint32_t kWorthAligning = 4 * kBusLine;

struct WorkerLayout {
  Shape shape;
  Ring requests{};
  Ring replies{};
  Access access{};

  [[nodiscard]] std::uint64_t slots_bytes() const { return std::uint64_t{2} * access.slot_bytes; }
  [[nodiscard]] std::uint64_t bytes() const { return std::uint64_t{requests.bytes} + replies.bytes; }
};

/// The workers of one group. Their counters form two arrays that no other link touches.
struct LinkLayout {
  std::uint64_t published_at = 0;
  std::uint64_t done_at = 0;
  std::uint32_t counter_stride = sizeof(Counter);
  std::vector<WorkerLayout> workers;
  std::optional<std::uint64_t> bell_at{};  ///< All links of a region have the same bell, if they have one.
};

struct Layout {
  std::uint64_t region_bytes = 0;
  std::uint32_t first_count = kFirstCount;
  bool needs_flush = false;  ///< The memory does not order remote writes for a running kernel.
  std::vector<LinkLayout> links;
};

/// The distance between counters that two cores share. Some Arm cores have 128-byte cache lines.
inline constexpr std::uint32_t kCacheLine = 128;

/// Lays a worker's rings and slots out at `end`, and moves `end` past them. With no `ring_bytes`, each holds
/// kBatchesPerWorker full batches; where a request may be any datagram, a full batch is one of the largest
/// and the rest of one frame each, or of `usual_body` if that is known. Of batches over 4 MiB it holds two.
/// Otherwise `ring_bytes` must be at least `smallest_ring(shape)`.
WorkerLayout place_rings(const Shape& shape, std::optional<std::uint32_t> ring_bytes, std::uint64_t& end,
                         std::optional<std::uint32_t> usual_body = std::nullopt, Access access = {});

std::uint32_t smallest_ring(const Shape& shape);
/// The size of slots that carry a body of up to `max_body`, or zero if no usual request and its room would
/// fit.
std::uint32_t slot_bytes_for(const Shape& shape, std::uint32_t max_body,
                             std::optional<std::uint32_t> usual_body);

/// Throws unless everything lies inside the region, aligned and apart, with room for the largest request.
void validate(const Layout& layout);

}  // namespace margay::ring
