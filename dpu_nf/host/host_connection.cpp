#include "host/host_connection.hpp"

#include <algorithm>
#include <thread>

#include "host/link/verbs_plan.hpp"
#include "model/description.hpp"

namespace margay::nf {
namespace {

using Order = ChannelHandoff::Order;
using State = ChannelHandoff::State;

constexpr Duration kConnectLimit = std::chrono::seconds{1};
constexpr Duration kHandoffWait = std::chrono::microseconds{200};
constexpr Duration kLastWordWait = std::chrono::milliseconds{300};

}  // namespace

HostConnection::HostConnection(const HostPlan& plan, std::string_view key, KernelFacts& facts,
                               std::stop_token stop)
    : plan_{plan},
      facts_{facts},
      stop_{std::move(stop)},
      stream_{control::Stream::connect(plan.host, Clock::now() + kConnectLimit, stop_)},
      session_{stream_, control::Role::kDpu, key} {
  session_.send(plan.ask);
  grant_ = session_.expect_grant(plan.ask);
  lay_out_places();

  transport_ = plan.host.link == config::LinkKind::kShm ? make_shm_transport(stream_, grant_)
                                                        : make_verbs_transport(plan.host, grant_, stop_);
  const Channel::Options options{grant_.layout.first_count,
                                 should_flush(plan.host.rdma.flush, grant_.layout.needs_flush),
                                 plan.host.lost_after};
  for (std::size_t link = 0; link < links_.size(); ++link) {
    channels_.emplace_back(transport_->open_link(link, links_[link].packets), grant_.layout.links[link],
                           options);
  }
  session_.keep_alive(plan.host.lost_after, grant_.lost_after_ms);
  facts_.note_connection(plan.host.name, plan.ask, grant_);
  for (std::size_t link = 0; link < channels_.size(); ++link) prove(link);
}

void HostConnection::lay_out_places() {
  std::map<std::string, std::shared_ptr<const std::string>> descriptions;
  for (const control::Described& each : grant_.descriptions)
    descriptions[each.service] = std::make_shared<std::string>(each.json);
  for (std::size_t link = 0; link < plan_.ask.links.size(); ++link) {
    const std::vector<control::Want>& wants = plan_.ask.links[link];
    GroupLink group{&plan_.handoff(link), {}, {}, plan_.groups[link]->packet_memory()};
    for (const control::Want& want : wants)
      group.services.insert(group.services.end(), want.count, want.service);
    group.places = std::vector<ChannelHandoff::Place>(group.services.size());
    auto place = group.places.begin();
    for (std::size_t i = 0; i < wants.size(); ++i) {
      std::shared_ptr<const std::string>& description = descriptions[wants[i].service];
      // A host that says nothing is from before models.
      if (!description)
        description = std::make_shared<std::string>(model::to_json({.service = wants[i].service}));
      for (std::uint32_t worker = 0; worker < wants[i].count; ++worker, ++place) {
        place->lent = !grant_.lent || worker < (*grant_.lent)[link][i];
        place->description = description;
      }
    }
    if (std::ranges::any_of(group.places, &ChannelHandoff::Place::lent)) links_.push_back(std::move(group));
  }
}

void HostConnection::lend_to_groups() {
  for (std::size_t link = 0; link < links_.size(); ++link) {
    ChannelHandoff& handoff = *links_[link].handoff;
    handoff.may_be_excused =
        plan_.host.link == config::LinkKind::kVerbs && grant_.features.contains(control::kPause);
    handoff.offer(channels_[link], links_[link].places);
    handoff.has_blamed = std::ranges::any_of(links_[link].places, [](const ChannelHandoff::Place& place) {
      return place.blame != ChannelHandoff::Blame::kNone;
    });
  }
  while (handoffs_that_are(State::kOffered) > 0) std::this_thread::sleep_for(kHandoffWait);
}

HostConnection::~HostConnection() {
  order(ending_);
  while (handoffs_that_are(State::kEmpty) < links_.size()) std::this_thread::sleep_for(kHandoffWait);
}

/// RDMA can connect and still not reach a running kernel, as when PCIe diverts peer-to-peer traffic.
void HostConnection::prove(std::size_t link) {
  Channel& channel = channels_[link];
  channel.begin_proof();
  const Time deadline = Clock::now() + control::kSetupLimit;
  while (!channel.advance_proof(Clock::now())) {
    if (channel.failure() != nullptr || Clock::now() > deadline || stop_.stop_requested()) {
      const std::string set_up = describe(link);
      throw Error{"a trial round trip through its workers failed: {}; run `margay doctor` on both machines{}",
                  channel.failure() != nullptr ? channel.failure() : "they did not answer",
                  set_up.empty() ? "" : ". The link is " + set_up};
    }
    listen(Duration::zero());
    std::this_thread::sleep_for(kHandoffWait);
  }
}

std::string HostConnection::describe(std::size_t link) const {
  const std::string set_up = transport_->describe(link);
  return set_up.empty() ? "" : fmt::format("{}, {} flush", set_up, channels_[link].flushes() ? "with" : "no");
}

std::vector<std::string> HostConnection::describe_links() const {
  std::vector<std::string> lines;
  for (std::size_t link = 0; link < channels_.size(); ++link) {
    if (const std::string set_up = describe(link); !set_up.empty())
      lines.push_back(fmt::format("link {} to host {}: {}", link, plan_.host.name, set_up));
  }
  return lines;
}

bool HostConnection::watch(const std::function<bool()>& wants_pause) {
  bool all_let_go = false;
  try {
    while (!all_let_go && !stop_.stop_requested()) {
      pausing_ |= wants_pause();
      if (host_draining_) {
        order(Order::kDrain);
      } else if (pausing_) {
        advance_pause();
      }
      // Requests wait from the moment at which the lcores let go.
      listen(pausing_ ? Duration::zero() : control::kPollWait);
      if (pausing_) std::this_thread::sleep_for(kHandoffWait);
      all_let_go = handoffs_that_are(State::kEmpty) == links_.size();
      require_no_failed_channel();
    }
  } catch (const Error&) {
    if (ending_ == Order::kAbandon) read_last_words();
    throw;
  }
  if (!all_let_go && !std::ranges::all_of(plan_.groups, &GroupCore::at_rest)) {
    session_.refuse("margay-nf stopped with requests in flight");
    return false;
  }
  const bool paused = all_let_go && pausing_ && !host_draining_;
  try {
    session_.notify(control::kDrained);
  } catch (const Error&) {
    if (!paused) throw;
  }
  // The host answers with the last of its counters, and then closes.
  for (const Time deadline = Clock::now() + kLastWordWait; paused && has_counters_;) {
    const std::optional<std::string> message = session_.read_on(deadline);
    if (!message) break;
    if (message == control::kCounters) facts_.add(session_.counts());
  }
  return paused;
}

void HostConnection::advance_pause() {
  Time waiting_since = Time::max();
  bool settled = true;
  for (const GroupLink& link : links_) {
    waiting_since = std::min(waiting_since, link.handoff->waiting_since.load());
    settled &= link.handoff->settled;
  }
  for (const GroupLink& link : links_) {
    link.handoff->all_waiting_since = waiting_since;
    link.handoff->leaves_late_workers = replaced_;
  }
  order(settled || links_.front().handoff->order == Order::kPause ? Order::kPause : Order::kSettle);
}

void HostConnection::read_last_words() {
  const bool waits = link_failed_ && links_.front().handoff->may_be_excused;
  const Time deadline = Clock::now() + (waits ? kLastWordWait : Duration::zero());
  while (Clock::now() < deadline + control::kSetupLimit) {
    const std::optional<std::string> message = session_.read_on(deadline);
    if (!message) return;
    take_in(*message);
  }
}

void HostConnection::listen(Duration wait) {
  if (const std::optional<std::string> message = session_.poll(wait)) take_in(*message);
  try {
    transport_->tend();
  } catch (const Error&) {
    link_failed_ = true;
    throw;
  }
}

void HostConnection::take_in(const std::string& message) {
  host_draining_ |= message == control::kDraining;
  replaced_ |= message == control::kReplaced;
  pausing_ |= replaced_ || message == control::kPause;
  has_counters_ |= message == control::kCounters;
  if (message == control::kCounters) facts_.add(session_.counts());
  if (message == control::kReloads) facts_.note(session_.reloads());
  if (message == control::kKernelFault) {
    ending_ = Order::kAbandonFaulted;
    throw Error{"a kernel faulted there or is stuck; its log says more"};
  }
  if (message != control::kServiceFault) return;
  const control::ServiceFault& fault = session_.fault();
  blame(fault.suspected, ChannelHandoff::Blame::kSuspected);
  blame(fault.failed, ChannelHandoff::Blame::kFailed);
  facts_.note(plan_.host.name, fault);
  if (!fault.ended) return;
  ending_ = Order::kAbandonPaused;
  throw WorkersReplaced{};
}

void HostConnection::blame(const std::vector<std::string>& services, ChannelHandoff::Blame blame) {
  for (GroupLink& link : links_) {
    for (std::size_t i = 0; i < link.places.size(); ++i) {
      if (std::ranges::count(services, link.services[i]) > 0) link.places[i].blame = blame;
    }
    link.handoff->has_blamed = true;
  }
}

void HostConnection::order(Order order) const {
  for (const GroupLink& link : links_) {
    if (order == Order::kPause || order == Order::kAbandonPaused) link.handoff->expects_channel = true;
    link.handoff->order = order;
  }
}

std::size_t HostConnection::handoffs_that_are(State state) const {
  return static_cast<std::size_t>(
      std::ranges::count_if(links_, [&](const GroupLink& link) { return link.handoff->state == state; }));
}

void HostConnection::require_no_failed_channel() {
  for (const GroupLink& link : links_) {
    if (link.handoff->state == State::kInUse || link.handoff->channel->failure() == nullptr) continue;
    link_failed_ = true;
    throw Error{"its link failed: {}", link.handoff->channel->failure()};
  }
}

}  // namespace margay::nf
