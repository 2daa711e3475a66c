#include "edge/dpdk/fragment_table.hpp"

#include <algorithm>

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

FragmentTable::FragmentTable(unsigned longest, unsigned reserved_places)
    : longest_{longest}, reserved_places_{reserved_places} {
  constexpr std::uint64_t kNoDatagram = std::uint64_t{1} << 48U;
  constexpr std::size_t kEntriesPerPlace = 4;
  const std::size_t places = std::size_t{reserved_places} + config::kOverflowAssemblies;
  for (std::uint64_t key = kNoDatagram; closed_.size() < kEntriesPerPlace * places; ++key) {
    by_datagram_.emplace(key, closed_.insert(closed_.end(), Entry{.datagram = key}));
  }
  discarded_.reserve((places + 1) * config::kMaxFragments);
}

FragmentTable::Outcome FragmentTable::add(const Fragment& fragment, Packet packet, Time now) {
  expire(now);
  if (const auto found = by_datagram_.find(fragment.datagram);
      found != by_datagram_.end() && !found->second->older_than(kLifetime, now)) {
    Entry& entry = *found->second;
    if (entry.state == State::kRefused && fragment.begin == 0) return report(entry, packet);
    if (entry.state == State::kRefused || entry.state == State::kSpoilt || entry.has(fragment)) {
      discarded_.push_back(packet);
      return {};
    }
    if (entry.state == State::kGathering) return gather(found->second, fragment, packet);
    // It was whole. Two sockets of one client may use the same id in quick succession.
  }
  // The stragglers of a forgotten datagram would hold a place for nothing.
  const bool may_reserve = fragment.begin == 0 || now >= stragglers_until_;
  const Outcome evicted = make_room(may_reserve, now);
  // A first fragment is neither whole nor too long, so one fragment alone has no outcome.
  gather(start(fragment.datagram, may_reserve, now), fragment, packet);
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
    return {std::span{entry->packets}.first(entry->count)};
  }
  if (fragment.end > longest_ || entry->count == config::kMaxFragments)
    return refuse(entry, Receipt::kTooLarge);
  return {};
}

void FragmentTable::expire(Time now) {
  for (Entries* entries : {&reserved_, &overflow_}) {
    while (!entries->empty() && entries->front().older_than(kLifetime, now))
      close(entries->begin(), State::kSpoilt, 0);
  }
}

FragmentTable::Outcome FragmentTable::make_room(bool may_reserve, Time now) {
  if ((may_reserve && reserved_.size() < reserved_places_) || overflow_.size() < config::kOverflowAssemblies)
    return {};
  const bool stale = may_reserve && !reserved_.empty() && reserved_.front().older_than(kStaleAfter, now);
  return refuse(stale ? reserved_.begin() : overflow_.begin(), Receipt::kNoRoom);
}

FragmentTable::Entries::iterator FragmentTable::start(std::uint64_t datagram, bool may_reserve, Time now) {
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
            .state = State::kGathering,
            .reserved = may_reserve && reserved_.size() < reserved_places_};
  Entries& place = entry->reserved ? reserved_ : overflow_;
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
  closed_.splice(closed_.end(), entry->reserved ? reserved_ : overflow_, entry);
}

}  // namespace margay::nf
