#include "ring/layout.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/mapping.hpp"

namespace margay::ring {
namespace {

constexpr std::uint64_t kMaxRegionBytes = std::uint64_t{1} << 40U;

/// A body this large can only mean a service that takes any datagram: a framing's header has up to 16 bytes.
constexpr std::uint32_t kAnyDatagram = kMaxBody - 16;
/// What one Ethernet frame carries.
constexpr std::uint32_t kUsualBody = 1472;

/// Such a batch takes so long to move that two hide the link's round trip.
constexpr std::uint32_t kHugeBatch = 4U << 20U;

std::uint32_t largest_request(const Shape& shape) {
  return request_batch_bytes(1, shape.max_body) + shape.envelope_bytes;
}

Ring place_ring(std::uint32_t one_request, std::uint64_t full_batch, std::optional<std::uint32_t> ring_bytes,
                std::uint64_t& end) {
  auto cap =
      std::max(one_request, static_cast<std::uint32_t>(std::min<std::uint64_t>(full_batch, kMaxBatchBytes)));
  // Half a ring at most, so that one batch can be staged while another is served.
  if (ring_bytes) cap = std::clamp(*ring_bytes / 2 / kAlignment * kAlignment, one_request, cap);
  const Ring ring{round_up(end, kCacheLine),
                  ring_bytes.value_or(cap * (cap > kHugeBatch ? 2 : kBatchesPerWorker)), cap};
  end = ring.offset + ring.bytes;
  return ring;
}

void require(bool sound, std::string_view what) {
  if (!sound) throw Error{"the host sent an unsound layout: {}", what};
}

void validate_ring(const Ring& ring, std::uint32_t one_request) {
  require((ring.offset | ring.bytes | ring.batch_cap) % kAlignment == 0, "a ring is misaligned");
  require(one_request <= ring.batch_cap &&
              ring.batch_cap <= std::min(ring.bytes, std::max(kMaxBatchBytes, one_request)),
          "a ring's batch size is out of range");
}

void validate_worker(const WorkerLayout& worker) {
  const Shape& shape = worker.shape;
  require(shape.max_batch >= 1 && shape.max_batch <= kMaxBatch, "a batch count is out of range");
  require(std::max({shape.max_body, shape.room_bytes, shape.room_per_byte}) <= kMaxWideBody,
          "a body or its room is too large");
  require(shape.envelope_bytes == 0 ||
              (shape.envelope_bytes >= sizeof(Envelope) && shape.envelope_bytes % kAlignment == 0 &&
               shape.most_answer_bytes() <= kMaxAnswer && !shape.has_wide()),
          "an envelope is out of range");
  require(worker.access.slot_bytes % kBusLine == 0 && worker.access.slot_bytes <= kMaxSlotBytes,
          "a slot's size is out of range");
  validate_ring(worker.requests, largest_request(shape));
  validate_ring(worker.replies, reply_batch_bytes(1, shape.room_for(shape.max_body)));
}

}  // namespace

std::uint32_t smallest_ring(const Shape& shape) {
  return std::max(largest_request(shape), reply_batch_bytes(1, shape.room_for(shape.max_body)));
}

std::uint32_t slot_bytes_for(const Shape& shape, std::uint32_t max_body,
                             std::optional<std::uint32_t> usual_body) {
  const std::uint32_t envelope = shape.envelope_bytes - shape.most_answer_bytes();
  const auto bytes = static_cast<std::uint32_t>(std::min<std::uint64_t>(
      round_up(std::uint64_t{2} * (request_batch_bytes(1, max_body) + envelope), kBusLine), kMaxSlotBytes));
  const std::uint32_t body = usual_body.value_or(0);
  return std::max(request_batch_bytes(1, body) + envelope, reply_batch_bytes(1, shape.room_for(body))) <=
                 bytes / 2
             ? bytes
             : 0;
}

WorkerLayout place_rings(const Shape& shape, std::optional<std::uint32_t> ring_bytes, std::uint64_t& end,
                         std::optional<std::uint32_t> usual_body, Access access) {
  const std::uint32_t room = shape.room_for(shape.max_body);
  // Such a limit says nothing of what comes. Full batches of the largest requests would take megabytes for
  // each worker, and small requests would then walk through all of that memory, and out of the cache.
  const std::uint32_t others =
      usual_body.value_or(shape.max_body >= kAnyDatagram && !ring_bytes ? kUsualBody : shape.max_body);
  const std::uint32_t count = shape.max_batch;
  const std::uint64_t requests = request_table_bytes(count) + aligned(shape.max_body) +
                                 std::uint64_t{count - 1} * aligned(others) +
                                 std::uint64_t{count} * shape.envelope_bytes;
  const std::uint64_t replies =
      reply_table_bytes(count) + aligned(room) + std::uint64_t{count - 1} * aligned(shape.room_for(others));
  const auto padding = [&](std::uint32_t each) {
    return access.across_bus && count > 1 && each >= kWorthAligning ? count * (kBusLine - kAlignment) : 0;
  };
  const WorkerLayout worker{
      .shape = shape,
      .requests = place_ring(largest_request(shape), requests + padding(others), ring_bytes, end),
      .replies =
          place_ring(reply_batch_bytes(1, room), replies + padding(shape.room_for(others)), ring_bytes, end),
      .access = access};
  if (access.slot_bytes > 0) end = slots_after(worker.replies) + worker.slots_bytes();
  return worker;
}

void validate(const Layout& layout) {
  require(layout.region_bytes <= kMaxRegionBytes, "the region is too large");
  std::vector<std::pair<std::uint64_t, std::uint64_t>> extents;
  for (const LinkLayout& link : layout.links) {
    require(link.counter_stride > 0 &&
                (link.counter_stride | link.published_at | link.done_at) % sizeof(Counter) == 0,
            "counters are misaligned");
    require(!link.bell_at || (link.counter_stride > sizeof(Counter) && *link.bell_at % sizeof(Counter) == 0 &&
                              *link.bell_at < layout.region_bytes / sizeof(Counter) * sizeof(Counter)),
            "the bell is out of place");
    const std::uint64_t array_bytes = link.counter_stride * link.workers.size();
    extents.emplace_back(link.published_at, array_bytes);
    extents.emplace_back(link.done_at, array_bytes);
    for (const WorkerLayout& worker : link.workers) {
      validate_worker(worker);
      extents.emplace_back(worker.requests.offset, worker.requests.bytes);
      extents.emplace_back(worker.replies.offset, worker.replies.bytes);
      if (worker.access.slot_bytes > 0)
        extents.emplace_back(slots_after(worker.replies), worker.slots_bytes());
    }
  }
  std::ranges::sort(extents);
  std::uint64_t taken = 0;
  for (const auto& [offset, bytes] : extents) {
    require(offset >= taken, "two parts overlap");
    require(offset <= layout.region_bytes && bytes <= layout.region_bytes - offset,
            "a part lies outside the region");
    taken = offset + bytes;
  }
}

}  // namespace margay::ring
