#include <gtest/gtest.h>

#include <cstdlib>

#include "base/errors.hpp"
#include "support/rig.hpp"
#include "support/simulated_link.hpp"

namespace margay::testing {
namespace {

struct Hardware {
  bool orders_writes;
  bool flush;
};

/// What the seeds came to use.
struct Ways {
  std::size_t looks = 0;
  std::size_t pieces_gathered = 0;
};

/// Random rings, load and scheduling from one seed. Throws unless each request gets its own bytes back once.
Ways simulate(unsigned seed, Hardware hardware) {
  std::mt19937 random{seed};
  const auto below = [&](std::size_t bound) { return static_cast<unsigned>(random() % bound); };
  const unsigned max_body = below(2) == 0 ? below(40) : below(1200);
  const unsigned workers = below(8) == 0 ? 70 : 1 + below(4);
  const std::string ring_bytes =
      below(4) == 0 ? "" : fmt::format(", bytes: {}", ring::request_batch_bytes(1, max_body) + below(3000));
  Rig rig{{fmt::format("name: s, kernel: echo, max_request: {}, batch: {}, dispatch: {}, express: {{workers: "
                       "{}, max_body: {}}}",
                       16 + max_body, 1 + below(12), below(3) == 0 ? "flow" : "least_loaded", below(6),
                       1 + below(config::Express::kMostBody))},
          {fmt::format("service: s, host: a, count: {}{}", workers, ring_bytes)},
          nf::make_peer,
          below(2) == 0};

  const SimulatedLink::Options options{nf::kMinSendQueue + (below(2) == 0 ? below(4) : 250),
                                       hardware.orders_writes,
                                       below(2) == 0 ? 0 : 2 + below(nf::kMaxPieces - 1)};
  auto owned_link =
      std::make_unique<SimulatedLink>(rig.host().region(), rig.host().layout(), options, random);
  SimulatedLink& link = *owned_link;
  rig.connect(0, std::move(owned_link), hardware.flush);

  constexpr unsigned kRequests = 300;
  const unsigned window = 1 + below(below(2) == 0 ? 3 : 100);
  const unsigned link_speed = 1 + below(12);
  std::map<std::uint64_t, std::string> waiting;
  for (unsigned sent = 0, steps = 0; sent < kRequests || !waiting.empty(); ++steps) {
    for (unsigned burst = below(4) == 0 ? below(20) : 0;
         burst > 0 && waiting.size() < window && sent < kRequests; --burst, ++sent) {
      std::string body(below(max_body + 1), '\0');
      for (char& byte : body) byte = static_cast<char>(random());
      waiting.emplace(rig.send(body, 0, static_cast<std::uint16_t>(1 + below(200))), body);
    }
    if (below(2) == 0) rig.pass(Duration{below(100)});
    for (unsigned moves = below(link_speed + 1); moves > 0; --moves) {
      link.step();
      const std::size_t worker = below(workers);
      rig.host().turn(worker);
      if (rig.host().mailbox(worker).violated()) throw Error{"a worker saw stale data"};
    }
    for (const Answer& answer : rig.take_answers()) {
      const auto request = waiting.extract(answer.id);
      if (request.empty() || answer != Answer{answer.id, framing::Status::kOk, request.mapped()}) {
        throw Error{"a reply was repeated, or had stale data"};
      }
    }
    if (rig.channel().failure() != nullptr) throw std::logic_error{rig.channel().failure()};
    if (steps > 2'000'000) throw std::logic_error{"the protocol stalled"};
  }
  if (rig.edge().packets_held() != 0) throw std::logic_error{"a packet was never given back"};
  return {link.looks(), link.pieces_gathered()};
}

/// An emulator is too slow for all of them.
const unsigned kSeeds = std::getenv("MARGAY_EMULATED") != nullptr ? 15 : 150;

TEST(RingProtocol, EveryRequestGetsItsOwnReplyWhateverTheLinkDoes) {
  Ways all;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    Ways ways;
    ASSERT_NO_THROW(ways = simulate(seed, {.orders_writes = true, .flush = false})) << "seed " << seed;
    all = {all.looks + ways.looks, all.pieces_gathered + ways.pieces_gathered};
  }
  EXPECT_GT(all.looks, 20 * kSeeds);
  EXPECT_GT(all.pieces_gathered, kSeeds < 100 ? 0 : kSeeds);
}

TEST(RingProtocol, TheFlushMakesAGpuWithoutWriteOrderingSafe) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    ASSERT_NO_THROW(simulate(seed, {.orders_writes = false, .flush = true})) << "seed " << seed;
  }
}

TEST(RingProtocol, WithoutTheFlushThatGpuSeesStaleData) {
  unsigned caught = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    try {
      simulate(seed, {.orders_writes = false, .flush = false});
    } catch (const Error&) {
      ++caught;
    }
  }
  EXPECT_GT(caught, 20U);
}

enum class Proof : std::uint8_t { kPassed, kFailed, kUnanswered };

Proof prove(unsigned seed, std::optional<std::size_t> absent_worker, bool damage_replies) {
  std::mt19937 random{seed};
  Rig rig{{"name: s, kernel: hello"}, {"service: s, host: a, count: 9"}};
  SteppedHost& host = rig.host();
  host.lend();
  auto owned_link =
      std::make_unique<SimulatedLink>(host.region(), host.layout(), SimulatedLink::Options{7, false}, random);
  SimulatedLink& link = *owned_link;
  nf::Channel channel{std::move(owned_link), host.layout(), {.flush = true}};
  channel.begin_proof();
  for (unsigned step = 0; step < 20000 && channel.failure() == nullptr; ++step) {
    if (channel.advance_proof({})) return Proof::kPassed;
    link.step();
    if (const std::size_t worker = random() % host.workers(); worker != absent_worker) host.turn(worker);
    if (damage_replies) host.region()[host.layout().workers.back().replies.offset] = std::byte{1};
  }
  return channel.failure() == nullptr ? Proof::kUnanswered : Proof::kFailed;
}

TEST(RingProtocol, ALinkIsProvedOnlyByAnIntactRoundTripThroughEveryWorker) {
  for (unsigned seed = 0; seed < 9; ++seed) {
    EXPECT_EQ(prove(seed, std::nullopt, false), Proof::kPassed);
    EXPECT_EQ(prove(seed, seed, false), Proof::kUnanswered);
    EXPECT_EQ(prove(seed, std::nullopt, true), Proof::kFailed);
  }
}

TEST(Counter, NoMixOfTwoNearbyValuesPassesAsAThird) {
  std::mt19937 random{1};
  for (unsigned trial = 0; trial < 4000; ++trial) {
    // Just below a carry into each byte, where most bytes change.
    const auto older = static_cast<std::uint32_t>((random() << (8 * (trial % 4))) - 1 - random() % 3);
    const auto newer = static_cast<std::uint32_t>(older + 1 + random() % ring::kBatchesPerWorker);
    for (unsigned from_newer = 0; from_newer < 256; ++from_newer) {
      std::uint64_t mask = 0;
      for (unsigned byte = 0; byte < 8; ++byte) mask |= (from_newer >> byte & 1U) * (0xFFULL << (8 * byte));
      const ring::Counter torn{(ring::Counter::of(newer).word & mask) |
                               (ring::Counter::of(older).word & ~mask)};
      ASSERT_TRUE(!torn.whole() || torn.count() == older || torn.count() == newer) << older << ' ' << newer;
    }
  }
}

ring::Layout sound_layout() {
  std::uint64_t end = 256;
  const ring::Shape shape{.max_batch = 4, .max_body = 100, .room_bytes = 0, .room_per_byte = 1};
  ring::LinkLayout link{
      0, 128, 8, {ring::place_rings(shape, std::nullopt, end), ring::place_rings(shape, 256, end)}};
  return {.region_bytes = end, .links = {link}};
}

TEST(Layout, ADpuRefusesOneThatWouldTakeItOutsideItsRings) {
  using Damage = void (*)(ring::Layout&, ring::WorkerLayout&);
  EXPECT_NO_THROW(ring::validate(sound_layout()));
  for (const Damage damage : std::initializer_list<Damage>{
           [](auto& layout, auto&) { --layout.region_bytes; },
           [](auto& layout, auto&) { layout.links[0].done_at = 8; },
           [](auto& layout, auto&) { layout.links[0].published_at = 4; },
           [](auto& layout, auto&) { layout.links[0].counter_stride = 0; },
           [](auto&, auto& worker) { worker.replies.offset = worker.requests.offset; },
           [](auto&, auto& worker) { worker.replies.offset = ~std::uint64_t{15}; },
           [](auto&, auto& worker) { worker.requests.offset += 8; },
           [](auto&, auto& worker) { worker.requests.batch_cap = worker.requests.bytes + 16; },
           [](auto&, auto& worker) { worker.replies.batch_cap = 16; },
           [](auto&, auto& worker) { worker.shape.max_batch = 0; },
           [](auto&, auto& worker) { worker.access.slot_bytes = 128; },  // Over the next worker's ring.
           [](auto& layout, auto&) { layout.links[0].workers[1].access.slot_bytes = 128; },
           [](auto&, auto& worker) { worker.access.slot_bytes = 1U << 31U; },
           [](auto& layout, auto&) { layout.links[0].bell_at = 64; },  // Its counters are packed.
           [](auto& layout, auto&) {
             layout.links[0].counter_stride = 16;
             layout.links[0].bell_at = layout.region_bytes;
           },
           [](auto&, auto& worker) { worker.shape.room_bytes = ~0U - 50; },
       }) {
    ring::Layout layout = sound_layout();
    damage(layout, layout.links[0].workers[0]);
    EXPECT_THROW(ring::validate(layout), Error);
  }
}

}  // namespace
}  // namespace margay::testing
