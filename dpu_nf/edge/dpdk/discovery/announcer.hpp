#pragma once

#include <functional>

#include "edge/dpdk/discovery/group_frames.hpp"
#include "edge/dpdk/neighbourhood.hpp"

namespace margay::nf {

/// Sends what a port says by the clock: questions for the next hops' MAC addresses, and reports of its
/// groups. One queue has it. It begins as it is made, and leaves the groups as it ends.
class Announcer {
 public:
  /// False if the frame cannot leave now.
  using Transmit = std::function<bool(std::span<const std::byte> frame)>;

  /// The least that RFC 1122 and RFC 4861 allow between two questions.
  static constexpr Duration kAskAgainAfter = std::chrono::seconds{1};
  static constexpr Duration kRefreshAfter = std::chrono::seconds{10};
  /// Long, since an overloaded queue loses answers too.
  static constexpr Duration kForgetAfter = std::chrono::seconds{40};
  /// Joins are repeated, after 1 s and then twice as long each time, up to this. A link may come up late,
  /// and a switch that has no querier forgets.
  static constexpr Duration kLongestBetweenJoins = std::chrono::seconds{60};

  [[nodiscard]] static bool is_needed(const Neighbourhood& neighbourhood);

  Announcer(const Interface& self, Neighbourhood& neighbourhood, Transmit transmit, Time now);
  Announcer(const Announcer&) = delete;
  Announcer& operator=(const Announcer&) = delete;
  ~Announcer();

  /// Sends what is due. What cannot leave stays due.
  void tick(Time now);

 private:
  struct Hop {
    Time heard_at;
    Time ask_at;
  };

  void ask_next_hops();
  void report_groups();
  bool send(const IpAddress& group, Report report);

  const Interface& self_;
  NextHops& next_hops_;
  Memberships& memberships_;
  Transmit transmit_;
  std::vector<Hop> hops_;
  std::vector<std::optional<Report>> owed_;  ///< By group.
  Time now_;
  Time join_at_;
  Duration between_joins_ = std::chrono::seconds{1};
};

}  // namespace margay::nf
