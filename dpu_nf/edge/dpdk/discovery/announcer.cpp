#include "edge/dpdk/discovery/announcer.hpp"

#include "edge/dpdk/discovery/hear.hpp"
#include "edge/dpdk/discovery/neighbour_frames.hpp"

namespace margay::nf {
namespace {

constexpr Duration kTickInterval = std::chrono::milliseconds{10};

using DiscoveryFrame = std::array<std::byte, kLongestDiscoveryFrame>;

}  // namespace

bool Announcer::is_needed(const Neighbourhood& neighbourhood) {
  return !neighbourhood.left_to_linux &&
         !(neighbourhood.next_hops.addresses().empty() && neighbourhood.memberships.groups().empty());
}

Announcer::Announcer(const Interface& self, Neighbourhood& neighbourhood, Transmit transmit, Time now)
    : self_{self},
      next_hops_{neighbourhood.next_hops},
      memberships_{neighbourhood.memberships},
      transmit_{std::move(transmit)},
      hops_(next_hops_.addresses().size(), {now, now}),
      owed_(memberships_.groups().size()),
      now_{now - kTickInterval},
      join_at_{now} {
  tick(now);
}

Announcer::~Announcer() {
  for (const IpAddress& group : memberships_.groups()) send(group, Report::kLeaves);
}

void Announcer::tick(Time now) {
  if (now - now_ < kTickInterval) return;
  now_ = now;
  ask_next_hops();  // First, so that the answers are ahead of what a group brings.
  report_groups();
}

void Announcer::ask_next_hops() {
  for (std::size_t number = 0; number < hops_.size(); ++number) {
    Hop& hop = hops_[number];
    // Another queue may have learnt it just before it was forgotten here.
    if (next_hops_.take_news(number) && next_hops_.mac(number)) hop = {now_, now_ + kRefreshAfter};
    if (now_ < hop.ask_at) continue;
    if (now_ - hop.heard_at >= kForgetAfter && next_hops_.mac(number)) next_hops_.forget(number);
    // Even a refresh asks everyone, and so finds an address that has moved to another machine.
    DiscoveryFrame frame{};
    if (transmit_(
            {frame.data(), write_neighbour_question(frame.data(), self_, next_hops_.addresses()[number])}))
      hop.ask_at = now_ + kAskAgainAfter;
  }
}

void Announcer::report_groups() {
  if (now_ >= join_at_) {
    std::ranges::fill(owed_, Report::kJoins);
    join_at_ = now_ + std::exchange(between_joins_, std::min(2 * between_joins_, kLongestBetweenJoins));
  }
  for (std::size_t place = 0; place < owed_.size(); ++place) {
    std::optional<Report>& owed = owed_[place];
    if (memberships_.take_due_answer(place, now_) && !owed) owed = Report::kIsMember;
    if (owed && !send(memberships_.groups()[place], *owed)) return;
    owed.reset();
  }
}

bool Announcer::send(const IpAddress& group, Report report) {
  DiscoveryFrame frame{};
  const std::size_t bytes =
      write_group_report(frame.data(), self_, group, report, memberships_.version_for(group, now_));
  return bytes == 0 || transmit_({frame.data(), bytes});
}

}  // namespace margay::nf
