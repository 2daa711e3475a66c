#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/clock.hpp"
#include "config/packet_memory.hpp"

namespace margay::nf {

/// A piece of a UDP datagram for our address.
struct Fragment {
  std::uint64_t datagram = 0;  ///< Its source address and IP id.
  std::uint32_t begin = 0;     ///< Where it lies in the datagram, in bytes from the UDP header.
  std::uint32_t end = 0;
  std::uint32_t digest = 0;  ///< Of those bytes, to tell a repeat from a rival.
  bool last = false;

  bool operator==(const Fragment&) const = default;
};

/// Holds fragments until they cover a datagram exactly once. DPDK's reassembly cannot be given them sooner:
/// a repeat makes it lose the datagram, it does not look for overlaps, and once full it refuses newcomers.
/// Here the oldest datagram gives way, so a flood cannot shut out a sender whose fragments come together.
class FragmentTable {
 public:
  /// The caller's handle for a fragment's frame. Each comes back exactly once, as whole or as discarded.
  using Packet = void*;
  static constexpr Duration kLifetime = std::chrono::seconds{2};

  /// `longest` is the most bytes in a datagram, its UDP header included.
  explicit FragmentTable(unsigned longest);

  /// If the fragment completes its datagram, that datagram's packets in order, valid until the next call.
  std::span<const Packet> add(const Fragment& fragment, Packet packet, Time now);
  void expire(Time now);
  [[nodiscard]] bool empty() const { return oldest_ == next_; }

  /// The packets that will make no datagram. Take them after each call, and the list never has to grow.
  std::vector<Packet>& discarded() { return discarded_; }

 private:
  /// An entry outlives its packets, so that stragglers do not start the datagram again.
  enum class State : std::uint8_t { kGathering, kWhole, kSpoilt };
  struct Entry {
    Time deadline;
    State state = State::kGathering;
    unsigned count = 0;
    std::array<Fragment, config::kMaxFragments> fragments{};  ///< In order.
    std::array<Packet, config::kMaxFragments> packets{};

    [[nodiscard]] bool has(const Fragment& fragment) const;
    /// False if the fragment contradicts the others.
    bool insert(const Fragment& fragment, Packet packet);
    [[nodiscard]] bool is_whole() const;
  };
  static constexpr unsigned kEntries = config::kDatagramsInAssembly;

  Entry* find(std::uint64_t datagram);
  Entry& start(std::uint64_t datagram, Time now);
  void spoil(Entry& entry);

  unsigned longest_;
  std::vector<Entry> entries_;                       ///< A ring, from `oldest_` to `next_`.
  std::array<std::uint64_t, kEntries> datagrams_{};  ///< The entries' keys, apart for a quick search.
  std::uint64_t oldest_ = 0;
  std::uint64_t next_ = 0;
  std::vector<Packet> discarded_;
};

}  // namespace margay::nf
