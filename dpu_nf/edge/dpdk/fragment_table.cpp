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

FragmentTable::FragmentTable(unsigned longest) : longest_{longest}, entries_(kEntries) {
  discarded_.reserve(std::size_t{kEntries} * config::kMaxFragments);
}

std::span<const FragmentTable::Packet> FragmentTable::add(const Fragment& fragment, Packet packet, Time now) {
  expire(now);
  Entry* entry = find(fragment.datagram);
  if (entry != nullptr && (entry->state == State::kSpoilt || entry->has(fragment))) {
    discarded_.push_back(packet);
    return {};
  }
  // Two sockets of one client may use the same id in quick succession.
  if (entry == nullptr || entry->state == State::kWhole) entry = &start(fragment.datagram, now);

  if (fragment.end > longest_ || !entry->insert(fragment, packet)) {
    discarded_.push_back(packet);
    spoil(*entry);
  } else if (entry->is_whole()) {
    entry->state = State::kWhole;
    return std::span{entry->packets}.first(entry->count);
  } else if (entry->count == config::kMaxFragments) {
    spoil(*entry);
  }
  return {};
}

void FragmentTable::expire(Time now) {
  while (!empty() && entries_[oldest_ % kEntries].deadline <= now) spoil(entries_[oldest_++ % kEntries]);
}

/// The newest entry with that key.
FragmentTable::Entry* FragmentTable::find(std::uint64_t datagram) {
  for (std::uint64_t i = next_; i-- > oldest_;) {
    if (datagrams_[i % kEntries] == datagram) return &entries_[i % kEntries];
  }
  return nullptr;
}

FragmentTable::Entry& FragmentTable::start(std::uint64_t datagram, Time now) {
  if (next_ - oldest_ == kEntries) spoil(entries_[oldest_++ % kEntries]);
  datagrams_[next_ % kEntries] = datagram;
  return entries_[next_++ % kEntries] = {.deadline = now + kLifetime};
}

void FragmentTable::spoil(Entry& entry) {
  if (entry.state == State::kGathering)
    discarded_.insert(discarded_.end(), entry.packets.begin(), entry.packets.begin() + entry.count);
  entry.state = State::kSpoilt;
}

}  // namespace margay::nf
