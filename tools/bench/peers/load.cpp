#include <algorithm>
#include <vector>

#include "bodies.hpp"
#include "burst.hpp"

namespace margay::bench {
namespace {

/// All the windows together fit the largest receive buffer that Linux gives by default, so none is lost.
constexpr unsigned kFlows = 4;
constexpr unsigned kWindow = 32;

struct Flow {
  Flow(const sockaddr_in& server, std::uint64_t first) : sent{first}, answered{first} {
    checked(connect(udp.get(), reinterpret_cast<const sockaddr*>(&server), sizeof server), "connect");
  }

  unsigned take_replies(Burst& burst, const Bodies& bodies) {
    const unsigned count = burst.receive(udp, MSG_DONTWAIT);
    for (unsigned i = 0; i < count; ++i) {
      if (answered == sent || !bodies.matches(burst.body(i), answered++))
        throw Error{"a reply is wrong, repeated or out of turn"};
      window = kWindow;
    }
    return count;
  }

  void fill_window(Burst& burst, const Bodies& bodies) {
    unsigned count = 0;
    while (sent - answered < window) bodies.write(burst.resize(count++, bodies.bytes()).data(), sent++);
    burst.send(udp, count);
  }

  FileDescriptor udp = roomy_udp_socket();
  std::uint64_t sent;
  std::uint64_t answered;
  unsigned window = 1;  ///< Until the first reply: the kernel keeps few datagrams while it waits for ARP.
  Time heard = Clock::now();
};

}  // namespace

Outcome generate(const sockaddr_in& server, const Load& load) {
  const Bodies bodies{load.bytes};
  Burst burst{false};
  std::vector<Flow> flows;
  flows.reserve(kFlows);
  for (std::uint64_t flow = 0; flow < kFlows; ++flow) flows.emplace_back(server, flow << 48U);

  Outcome outcome;
  const Time began = Clock::now();
  const auto waits = [](const Flow& flow) { return flow.answered < flow.sent; };
  for (Time now = began; now - began < load.length || std::ranges::any_of(flows, waits);) {
    const std::uint64_t before = outcome.replies;
    for (Flow& flow : flows) {
      if (waits(flow) && now - flow.heard > load.stall)
        throw Error{"stalled: a flow had no reply for {:g} s", seconds(load.stall)};
      const unsigned replies = flow.take_replies(burst, bodies);
      outcome.replies += replies;
      if (replies > 0) flow.heard = now;
      if (now - began < load.length) flow.fill_window(burst, bodies);
    }
    const Time earlier = std::exchange(now, Clock::now());
    if (outcome.replies == before) outcome.waited += now - earlier;
    outcome.taken = now - began;
  }
  return outcome;
}

}  // namespace margay::bench
