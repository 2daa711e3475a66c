#include "edge/dpdk/discovery/memberships.hpp"

#include <algorithm>

#include "edge/dpdk/multicast.hpp"

namespace margay::nf {

Memberships::Memberships(const config::Config& config) : groups_{groups_to_hear(config)} {
  std::erase_if(groups_, [](const IpAddress& group) { return group == kAllHosts || group == kAllNodes; });
  answers_ = std::vector<Deadline>(groups_.size());
}

void Memberships::hear(const GroupQuery& query, Time now) {
  const bool general = query.group.is_wildcard();
  if (general && query.version != GroupProtocol::kIgmp3OrMld2) {
    (query.group.is_v4() ? ipv4_queriers_ : ipv6_queriers_)[static_cast<std::size_t>(query.version)] =
        now + kOlderQuerierStays;
  }
  // Members must not all answer at once, and the clock's low digits are chance enough. Half of the time is
  // left for the answer to be noticed and to travel.
  const Time answer_at = now + now.time_since_epoch() % (query.patience / 2 + Duration{1});
  for (std::size_t place = 0; place < groups_.size(); ++place) {
    const bool asked = general ? groups_[place].same_family(query.group) : groups_[place] == query.group;
    if (asked && answer_at < answers_[place].at.load()) answers_[place].at = answer_at;
  }
}

bool Memberships::take_due_answer(std::size_t place, Time now) {
  if (now < answers_[place].at.load()) return false;
  answers_[place].at = Time::max();  // The report that follows also answers a query that this overwrites.
  return true;
}

GroupProtocol Memberships::version_for(const IpAddress& group, Time now) const {
  const OlderQueriers& queriers = group.is_v4() ? ipv4_queriers_ : ipv6_queriers_;
  const auto* oldest = std::ranges::find_if(queriers, [&](const auto& until) { return now < until.load(); });
  return static_cast<GroupProtocol>(oldest - queriers.begin());
}

}  // namespace margay::nf
