#include "edge/dpdk/fragment_table.hpp"

#include <algorithm>
#include <utility>

namespace margay::nf {

bool FragmentTable::Entry::has(const Fragment& fragment) const {
  return std::ranges::count(std::span{fragments}.first(count), fragment) > 0;
}

bool FragmentTable::Entry::insert(const Fragment& fragment, Packet packet) {
  const auto precedes = [](const Fragment& one, const Fragment& other) {
    return one.end <= other.begin && !one.last;
  };
  unsigned place = 0;
  while (place < count && precedes(fragments[place], fragment)) ++place;
  if (place < count && !precedes(fragment, fragments[place])) return false;
  for (unsigned i = count++; i > place; --i) {
    fragments[i] = fragments[i - 1];
    packets[i] = packets[i - 1];
  }
  fragments[place] = fragment;
  packets[place] = packet;
  return true;
}

bool FragmentTable::Entry::is_whole() const {
  std::uint32_t covered = 0;
  for (const Fragment& fragment : std::span{fragments}.first(count)) {
    if (fragment.begin != covered) return false;
    if (fragment.last) return true;
    covered = fragment.end;
  }
  return false;
}

FragmentTable::FragmentTable(unsigned longest, config::AssemblyReserve reserve)
    : longest_{longest}, reserve_{reserve}, spare_fragments_{reserve.fragments} {
  constexpr std::uint64_t kNoDatagram = std::uint64_t{1} << 48U;
  constexpr std::size_t kEntriesPerPlace = 4;
  const std::size_t places = std::size_t{reserve.datagrams} + config::kOverflowAssemblies;
  for (std::uint64_t key = kNoDatagram; closed_.size() < kEntriesPerPlace * places; ++key) {
    by_datagram_.emplace(Key{key}, closed_.insert(closed_.end(), Entry{.datagram = {key}}));
  }
  discarded_.reserve((places + 1) * config::kMaxFragments);
}

FragmentTable::Outcome FragmentTable::add(const Addresses& between, const Fragment& fragment, Packet packet,
                                          Time now) {
  expire(now);
  const auto& [source, destination] = between;
  const Key datagram{fragment.datagram, source.low, source.high, destination.low, destination.high};
  if (const auto found = by_datagram_.find(datagram);
      found != by_datagram_.end() && !found->second->older_than(kLifetime, now)) {
    Entry& entry = *found->second;
    if (entry.state != State::kWhole) note_pause(entry, now);
    if (entry.state == State::kRefused && fragment.begin == 0) return report(entry, packet);
    if (entry.state == State::kRefused || entry.state == State::kSpoilt || entry.has(fragment)) {
      discarded_.push_back(packet);
      return {};
    }
    if (entry.state == State::kGathering) return gather(found->second, fragment, packet);
    // It was whole. Two sockets of one client may use the same id in quick succession.
  }
  const unsigned share = share_for(fragment, now);
  const Outcome evicted = make_room(share, now);
  // A first fragment is neither whole nor too long, so one fragment alone has no outcome.
  gather(start(datagram, share, now), fragment, packet);
  return evicted;
}

FragmentTable::Outcome FragmentTable::gather(Entries::iterator entry, const Fragment& fragment,
                                             Packet packet) {
  if (!entry->insert(fragment, packet)) {
    discarded_.push_back(packet);
    close(entry, State::kSpoilt, 0);
    return {};
  }
  if (fragment.end <= longest_ && entry->is_whole()) {
    close(entry, State::kWhole, entry->count);
    return {std::span{entry->packets}.first(entry->count), Receipt::kWhole,
            entry->fragments[entry->count - 1].end};
  }
  if (fragment.end > longest_ || entry->count == config::kMaxFragments)
    return refuse(entry, Receipt::kTooLarge);
  if (entry->reserved > 0 && entry->count > entry->reserved) {
    if (spare_fragments_ == 0) return refuse(entry, Receipt::kNoRoom);
    --spare_fragments_;
    ++entry->reserved;
  }
  return {};
}

void FragmentTable::expire(Time now) {
  for (Entries* entries : {&reserved_, &overflow_}) {
    while (!entries->empty() && entries->front().older_than(kLifetime, now))
      close(entries->begin(), State::kSpoilt, 0);
  }
}

unsigned FragmentTable::share_for(const Fragment& fragment, Time now) const {
  // The stragglers of a forgotten datagram would hold a place for nothing.
  if (reserve_.datagrams == 0 || (fragment.begin > 0 && now < stragglers_until_)) return 0;
  if (fragment.expected == 0) return reserve_.fragments / reserve_.datagrams;
  return std::clamp(fragment.expected, 2U, config::kMaxFragments) - 1;
}

/// The more senders take turns, the longer each pauses, and a fixed limit would take them all for stale.
void FragmentTable::note_pause(Entry& entry, Time now) {
  const Duration pause = now - std::exchange(entry.last_heard, now);
  if (pause < longest_pause_ && now - longest_pause_at_ < kLifetime) return;
  longest_pause_ = pause;
  longest_pause_at_ = now;
}

FragmentTable::Outcome FragmentTable::make_room(unsigned share, Time now) {
  if (can_reserve(share) || overflow_.size() < config::kOverflowAssemblies) return {};
  const bool stale = share > 0 && !reserved_.empty() &&
                     share <= spare_fragments_ + reserved_.front().reserved &&
                     now - reserved_.front().last_heard >= std::max(kStaleAfter, 2 * longest_pause_);
  return refuse(stale ? reserved_.begin() : overflow_.begin(), Receipt::kNoRoom);
}

FragmentTable::Entries::iterator FragmentTable::start(const Key& datagram, unsigned share, Time now) {
  auto found = by_datagram_.find(datagram);
  if (found == by_datagram_.end()) {
    const Entry& forgotten = closed_.front();
    if (forgotten.refusal != Receipt::kWhole)
      stragglers_until_ = std::max(stragglers_until_, forgotten.began + kLifetime);
    auto node = by_datagram_.extract(forgotten.datagram);
    node.key() = datagram;
    found = by_datagram_.insert(std::move(node)).position;
  }
  const auto entry = found->second;
  *entry = {.datagram = datagram,
            .began = now,
            .last_heard = now,
            .state = State::kGathering,
            .reserved = can_reserve(share) ? share : 0};
  spare_fragments_ -= entry->reserved;
  Entries& place = entry->reserved > 0 ? reserved_ : overflow_;
  place.splice(place.end(), closed_, entry);
  return entry;
}

FragmentTable::Outcome FragmentTable::refuse(Entries::iterator entry, Receipt refusal) {
  const bool has_first = entry->fragments.front().begin == 0;
  entry->refusal = refusal;
  close(entry, State::kRefused, has_first ? 1 : 0);
  return has_first ? report(*entry, entry->packets.front()) : Outcome{};
}

FragmentTable::Outcome FragmentTable::report(Entry& refused, Packet first) {
  refused.state = State::kSpoilt;
  reported_ = first;
  return {{&reported_, 1}, refused.refusal};
}

void FragmentTable::close(Entries::iterator entry, State state, unsigned first_discarded) {
  discarded_.insert(discarded_.end(), entry->packets.begin() + first_discarded,
                    entry->packets.begin() + entry->count);
  entry->state = state;
  spare_fragments_ += entry->reserved;
  closed_.splice(closed_.end(), entry->reserved > 0 ? reserved_ : overflow_, entry);
}

}  // namespace margay::nf
