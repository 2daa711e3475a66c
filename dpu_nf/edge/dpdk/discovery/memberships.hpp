#pragma once

#include <array>
#include <atomic>
#include <span>
#include <vector>

#include "base/clock.hpp"
#include "config/config.hpp"

namespace margay::nf {

/// The versions of IGMP and of MLD, paired where they work alike. Oldest first.
enum class GroupProtocol : std::uint8_t { kIgmp1, kIgmp2OrMld1, kIgmp3OrMld2 };

/// A router's or a switch's question, which groups have members here.
struct GroupQuery {
  IpAddress group;  ///< Its family's wildcard asks about all of them.
  GroupProtocol version = GroupProtocol::kIgmp3OrMld2;
  Duration patience{};
};

/// The groups that the port reports, and what queriers want to hear of them. Any queue may receive a query,
/// and one queue sends every report.
class Memberships {
 public:
  /// RFC 3376, 8.12, and RFC 3810, 9.12, with their defaults.
  static constexpr Duration kOlderQuerierStays = std::chrono::seconds{260};

  explicit Memberships(const config::Config& config);

  [[nodiscard]] std::span<const IpAddress> groups() const { return groups_; }
  void hear(const GroupQuery& query, Time now);
  /// Whether an answer about the group at that place is due. It is then no longer owed.
  bool take_due_answer(std::size_t place, Time now);
  /// The version that every querier of the group's family understands.
  [[nodiscard]] GroupProtocol version_for(const IpAddress& group, Time now) const;

 private:
  struct Deadline {
    std::atomic<Time> at = Time::max();
  };
  /// For each version before the newest, until when a querier of it is taken to be there.
  using OlderQueriers = std::array<std::atomic<Time>, 2>;

  std::vector<IpAddress> groups_;
  std::vector<Deadline> answers_;
  OlderQueriers ipv4_queriers_{Time::min(), Time::min()};
  OlderQueriers ipv6_queriers_{Time::min(), Time::min()};
};

}  // namespace margay::nf
