#pragma once

#include <array>
#include <list>
#include <map>
#include <span>
#include <vector>

#include "base/clock.hpp"
#include "config/packet_memory.hpp"
#include "edge/edge.hpp"

namespace margay::nf {

/// A piece of a UDP datagram for us.
struct Fragment {
  std::uint64_t datagram = 0;  ///< Its IP id, which is unique only between two addresses.
  std::uint32_t begin = 0;     ///< Where it lies in the datagram, in bytes.
  std::uint32_t end = 0;
  std::uint32_t digest = 0;  ///< Of those bytes, to tell a repeat from a rival.
  bool last = false;
  unsigned expected = 0;  ///< How many fragments of this size the datagram takes. Only the first can tell.

  bool operator==(const Fragment&) const = default;
};

/// Holds fragments until they cover a datagram exactly once, as RFC 5722 asks. DPDK's reassembly will not do:
/// a repeat makes it lose the datagram, it does not look for overlaps, and once full it refuses newcomers.
///
/// Were the oldest datagram always to give way, enough senders that take turns would all be cut off. Were the
/// newest, a flood of lone fragments would shut everyone out. So there are two kinds of place. A datagram
/// keeps a reserved one unless it has gone stale. Others share an overflow, where the oldest gives way.
class FragmentTable {
 public:
  /// The caller's handle for a fragment's frame. Each comes back exactly once, in an Outcome or as discarded.
  using Packet = void*;
  static constexpr Duration kLifetime = std::chrono::seconds{2};
  /// A datagram that has been silent for this long has probably lost a fragment, unless others pause as long.
  static constexpr Duration kStaleAfter = std::chrono::milliseconds{100};

  /// A datagram that has ended: all its packets in order, or the first alone if it is not whole. It need not
  /// be the datagram of the fragment that was added, and is valid until the next call.
  struct Outcome {
    std::span<const Packet> packets;
    Receipt receipt = Receipt::kWhole;
    std::uint32_t bytes = 0;  ///< Of a whole one, its UDP header included.
  };

  struct Addresses {
    IpAddress source;
    IpAddress destination;
  };

  /// `longest` is the most bytes in a datagram, its UDP header included.
  FragmentTable(unsigned longest, config::AssemblyReserve reserve);

  Outcome add(const Addresses& between, const Fragment& fragment, Packet packet, Time now);
  void expire(Time now);
  /// Whether it holds no packet.
  [[nodiscard]] bool empty() const { return reserved_.empty() && overflow_.empty(); }

  /// The packets that will make no datagram. Take them after each call, and the list never has to grow.
  std::vector<Packet>& discarded() { return discarded_; }

 private:
  enum class State : std::uint8_t {
    kGathering,
    kWhole,
    kRefused,  ///< Its first fragment, which tells whom to answer, has yet to come.
    kSpoilt,
  };
  /// An IP id, and the halves of two addresses.
  using Key = std::array<std::uint64_t, 5>;
  struct Entry {
    Key datagram{};
    Time began = Time::min();
    Time last_heard{};
    State state = State::kSpoilt;
    Receipt refusal = Receipt::kWhole;
    unsigned reserved = 0;  ///< Its share of the reserve's fragments. Zero in the overflow.
    unsigned count = 0;
    std::array<Fragment, config::kMaxFragments> fragments{};  ///< In order.
    std::array<Packet, config::kMaxFragments> packets{};

    [[nodiscard]] bool has(const Fragment& fragment) const;
    /// False if the fragment contradicts the others.
    bool insert(const Fragment& fragment, Packet packet);
    [[nodiscard]] bool is_whole() const;
    [[nodiscard]] bool older_than(Duration age, Time now) const { return began <= now - age; }
  };
  /// Oldest first. Entries move between the lists, and are never allocated again.
  using Entries = std::list<Entry>;

  Outcome gather(Entries::iterator entry, const Fragment& fragment, Packet packet);
  /// The share of the reserve for a datagram that begins with this fragment. Zero if it may have none.
  [[nodiscard]] unsigned share_for(const Fragment& fragment, Time now) const;
  [[nodiscard]] bool can_reserve(unsigned share) const {
    return share > 0 && share <= spare_fragments_ && reserved_.size() < reserve_.datagrams;
  }
  void note_pause(Entry& entry, Time now);
  /// Frees a place if there is none.
  Outcome make_room(unsigned share, Time now);
  Entries::iterator start(const Key& datagram, unsigned share, Time now);
  Outcome refuse(Entries::iterator entry, Receipt refusal);
  Outcome report(Entry& refused, Packet first);
  /// Ends the gathering, and discards the packets from `first_discarded` on.
  void close(Entries::iterator entry, State state, unsigned first_discarded);

  unsigned longest_;
  config::AssemblyReserve reserve_;
  unsigned spare_fragments_;
  Duration longest_pause_{};  ///< Between two fragments of a datagram, of late.
  Time longest_pause_at_;
  Entries reserved_;
  Entries overflow_;
  Entries closed_;  ///< An entry outlives its packets, so that stragglers do not start the datagram again.
  std::map<Key, Entries::iterator> by_datagram_;  ///< A tree, since senders choose the keys.
  Time stragglers_until_;  ///< Until then, fragments may come of a refused datagram whose entry has been
                           ///< reused.
  Packet reported_ = nullptr;
  std::vector<Packet> discarded_;
};

}  // namespace margay::nf
