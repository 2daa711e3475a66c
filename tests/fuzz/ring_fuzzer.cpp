#include <fuzzer/FuzzedDataProvider.h>

#include <map>

#include "expect.hpp"
#include "support/rig.hpp"

namespace margay::testing {
namespace {

/// Writes over anything in the region while a group and its workers use it, as a peer gone wrong could.
void meddle(Rig& rig, FuzzedDataProvider& input) {
  SteppedHost& host = rig.host();
  std::map<std::uint64_t, std::size_t> rooms;
  const auto overwrite = [&](std::byte* place, auto value) { std::memcpy(place, &value, sizeof value); };

  rig.connect();
  while (input.remaining_bytes() > 0) {
    const auto worker = input.ConsumeIntegralInRange<std::size_t>(0, host.workers() - 1);
    switch (input.ConsumeIntegralInRange(0, 5)) {
      case 0: {
        const auto bytes = input.ConsumeIntegralInRange<std::size_t>(0, 48);
        rooms.emplace(rig.send(std::string(bytes, 'x')), bytes);
        break;
      }
      case 1:
        rig.pass(input.ConsumeBool() ? kTick : Duration{});
        break;
      case 2:
        host.turn(worker);
        break;
      case 3: {
        const std::size_t at = input.ConsumeIntegralInRange<std::size_t>(0, host.region().size() / 2 - 1) * 2;
        overwrite(&host.region()[at], input.ConsumeIntegral<std::uint16_t>());
        break;
      }
      case 4: {
        std::byte* results = host.next_results(worker);
        host.turn(worker);
        overwrite(results, input.ConsumeIntegral<std::uint32_t>());
        break;
      }
      default: {
        std::byte* published = &host.region()[host.layout().published_at + worker * sizeof(ring::Counter)];
        std::byte* counter = input.ConsumeBool() ? published : host.done_counter(worker);
        overwrite(counter, ring::Counter::of(ring::kFirstCount + input.ConsumeIntegral<std::uint8_t>()));
      }
    }
  }
  rig.order(0, nf::ChannelHandoff::Order::kAbandon);
  while (rig.edge().packets_held() > 0) rig.pass();

  expect(rig.ledger().services[0].in_flight == 0, "every request has ended");
  for (const Answer& answer : rig.take_answers()) {
    const auto room = rooms.extract(answer.id);
    expect(!room.empty(), "a request is answered at most once");
    expect(answer.body.size() <= room.mapped(), "a reply stays inside its room");
  }
}

}  // namespace
}  // namespace margay::testing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static margay::testing::Rig rig{
      {"name: s, kernel: echo, batch: 3, max_request: 64, backlog: 16, idempotent: true"},
      {"service: s, host: a, count: 2, bytes: 256"}};
  FuzzedDataProvider input{data, size};
  margay::testing::meddle(rig, input);
  return 0;
}
