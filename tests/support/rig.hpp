#pragma once

#include <optional>
#include <ostream>

#include "group/group.hpp"
#include "group/listeners.hpp"
#include "support/memory_edge.hpp"
#include "support/memory_stream.hpp"
#include "support/stepped_host.hpp"

namespace margay::testing {

/// A reply in the margay framing.
struct Answer {
  std::uint64_t id = 0;
  framing::Status status = framing::Status::kOk;
  std::string body;

  bool operator==(const Answer&) const = default;
  friend std::ostream& operator<<(std::ostream& out, const Answer& answer) {
    return out << '#' << answer.id << " status " << static_cast<int>(answer.status) << ' ' << answer.body;
  }
};

/// The shipped group loop and worker loop on a clock that the test moves. Service N is on UDP port N + 1,
/// with the margay framing unless it names another; the hosts are `a` and `b`.
class Rig {
 public:
  /// `services` has the keys of each beyond its port and framing, and `rings` those of the group's rings.
  Rig(const std::vector<std::string>& services, const std::vector<std::string>& rings,
      const nf::MakePeer& make_peer = nf::make_peer, bool across_bus = false);

  /// Lends the host's workers to the group; by default over shm.
  void offer(std::size_t host_index, std::unique_ptr<nf::Link> link, bool flush);
  /// The same, and a pass in which the group takes them.
  void connect(std::size_t host_index = 0, std::unique_ptr<nf::Link> link = nullptr, bool flush = false);
  void order(std::size_t host_index, nf::ChannelHandoff::Order order);
  /// Returns the request's id. A flow is a client port.
  std::uint64_t send(const std::string& body, std::size_t service = 0, std::uint16_t flow = 1);
  std::uint64_t send_from(const IpEndpoint& client, const std::string& body, std::size_t service = 0);
  /// What the control thread does when the host names a service as the cause of a fault.
  void blame(std::size_t host_index, std::size_t service, nf::ChannelHandoff::Blame blame);
  /// To a service that has a `tcp_port`. No socket is involved.
  std::shared_ptr<StreamClient> open_stream(std::size_t service = 0);

  /// One pass of the group, after `elapsed`. Throws unless the ledger then balances.
  void pass(Duration elapsed = {});
  /// Passes, and turns of all workers but `stalled` of host `a`, until nothing moves.
  void settle(std::optional<std::size_t> stalled = std::nullopt);
  std::vector<Answer> take_answers();

  [[nodiscard]] SteppedHost& host(std::size_t index = 0) { return hosts_[index]; }
  [[nodiscard]] const nf::Channel& channel(std::size_t index = 0) const { return *channels_[index]; }
  [[nodiscard]] nf::ChannelHandoff& handoff(std::size_t index = 0) { return group_.handoff(index); }
  [[nodiscard]] const nf::Ledger& ledger() const { return group_.ledger(); }
  [[nodiscard]] Time now() const { return now_; }
  [[nodiscard]] MemoryEdge& edge() { return edge_; }

 private:
  config::Config config_;
  nf::Listeners listeners_;
  MemoryEdge edge_;
  nf::Group<MemoryEdge> group_;
  std::deque<SteppedHost> hosts_;
  std::array<std::unique_ptr<nf::Channel>, 2> channels_;
  std::array<std::vector<nf::ChannelHandoff::Place>, 2> places_;
  Time now_;
  std::uint64_t next_id_ = 0;
};

/// Long enough for the group to do its housekeeping.
inline constexpr Duration kTick = std::chrono::milliseconds{1};

std::string margay_request(std::uint64_t id, const std::string& body);
Answer parse_answer(const std::string& datagram);

}  // namespace margay::testing
