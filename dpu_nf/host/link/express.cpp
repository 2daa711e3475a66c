#include "host/link/express.hpp"

#include <algorithm>
#include <utility>

namespace margay::nf {

Express::Express(const ring::LinkLayout& layout, Link& link, Duration lost_after)
    : image_{link.image()},
      landing_{link.landing()},
      lost_after_{lost_after},
      awaited_{layout.workers.size()} {
  for (const ring::WorkerLayout& worker : layout.workers) {
    place_.push_back(static_cast<std::uint32_t>(slots_.size()));
    if (worker.access.slot_bytes == 0) continue;
    Slots& slots = slots_.emplace_back();
    slots.worker = static_cast<std::uint32_t>(place_.size() - 1);
    slots.requests_at = ring::slots_after(worker.replies);
    slots.replies_at = slots.requests_at + worker.access.slot_bytes;
  }
}

Extent Express::send(std::uint32_t worker, std::span<const std::byte> batch, std::uint32_t reply_bytes,
                     Time now) {
  Slots& slots = slots_[place_[worker]];
  const auto words = static_cast<std::uint32_t>(batch.size() / ring::kWordBytes);
  const std::uint32_t last_words = std::exchange(slots.request_words, words);
  ring::write_slot(reinterpret_cast<ring::Cell*>(image_ + slots.requests_at), batch.data(), words, last_words,
                   slots.tag);
  slots.cells_to_read = std::max(slots.reply_words, reply_bytes / ring::kWordBytes);
  slots.sent_at = now;
  // A READ right behind the WRITE would find that the worker has had no time at all.
  slots.next_look_at = now + round_trip_ / kLooksPerTrip;
  awaited_.push(&slots);
  return {slots.requests_at, std::max(words, last_words) * std::uint32_t{sizeof(ring::Cell)}};
}

std::span<const Look> Express::take_looks(std::size_t most, bool link_is_idle, Time now) {
  std::size_t count = 0;
  // Those that get a look go to the back, so that all take turns at a short send queue.
  for (std::size_t left = awaited_.size(); left > 0 && count < most && posted_.size() < kMaxLooks; --left) {
    Slots& slots = *awaited_.pop();
    awaited_.push(&slots);
    if (!link_is_idle && (now < slots.next_look_at || slots.looks_out == kLooksPerTrip)) continue;
    // The longer a kernel takes, the less a part of a round trip matters.
    slots.next_look_at =
        now + std::clamp((now - slots.sent_at) / 16, round_trip_ / kLooksPerTrip, round_trip_);
    ++slots.looks_out;
    std::byte* const to = landing_ != nullptr ? landing_ + looks_so_far_++ % kMaxLooks * ring::kMaxSlotBytes
                                              : image_ + slots.replies_at;
    chain_[count++] = {
        slots.worker, {slots.replies_at, slots.cells_to_read * std::uint32_t{sizeof(ring::Cell)}}, to};
    posted_.push({&slots, slots.answered, to, now});
  }
  return std::span{chain_}.first(count);
}

std::optional<std::uint32_t> Express::take_in(Time now) {
  const PostedLook look = posted_.pop();
  // A delay can only make a trip seem longer than it is.
  const Duration trip = now - look.posted_at;
  round_trip_ = round_trip_ == Duration::zero() ? trip : std::min(trip, round_trip_ + round_trip_ / 16);

  Slots& slots = *look.slots;
  // Such a look may have seen the reply before the last, and so a third message's bytes.
  if (look.request != slots.answered) return std::nullopt;
  --slots.looks_out;
  const auto* seen = reinterpret_cast<const ring::Cell*>(look.seen);
  const std::uint32_t words = ring::read_slot(seen, slots.cells_to_read, slots.tag, slots.reply.data());
  if (words == 0) {
    watch_for_damage(slots, seen, now);
    return std::nullopt;
  }
  ++slots.answered;
  slots.last_tag = std::exchange(slots.tag, slots.tag.next());
  slots.reply_words = words;
  slots.looks_out = 0;
  slots.torn_since.reset();
  while (awaited_.front() != &slots) awaited_.push(awaited_.pop());
  awaited_.pop();
  return slots.worker;
}

/// A tear mends by the next look. A slot that stays wrong would hold its worker for ever.
void Express::watch_for_damage(Slots& slots, const ring::Cell* seen, Time now) {
  if (now - slots.sent_at < std::chrono::milliseconds{1}) return;
  if (ring::read_slot(seen, slots.cells_to_read, slots.last_tag, slots.reply.data()) > 0) {
    slots.torn_since.reset();
  } else if (!slots.torn_since) {
    slots.torn_since = now;
  } else if (now - *slots.torn_since > lost_after_) {
    damaged_ = true;
  }
}

}  // namespace margay::nf
