#include <fuzzer/FuzzedDataProvider.h>

#include <set>

#include "expect.hpp"
#include "support/rig.hpp"

namespace margay::testing {
namespace {

constexpr std::size_t kMargay = 0;
constexpr std::size_t kShortLengths = 2;
constexpr std::size_t kSockperf = 3;

/// Mostly whole messages, since the parser goes no further than the first that is not.
std::string make_stream(FuzzedDataProvider& input, std::size_t service) {
  std::string stream;
  for (auto left = input.ConsumeIntegralInRange(0, 8); left > 0; --left) {
    std::string message = input.ConsumeRandomLengthString(80);
    const auto twist = input.ConsumeIntegralInRange(0, 7);
    if (twist == 0) {
      stream += message;
    } else if (service == kSockperf) {
      message.insert(0, 14, static_cast<char>(twist));
      stream += message.replace(10, 4, with_length(message).substr(0, 4));
    } else {
      if (service == kMargay && twist > 1) message = margay_request(stream.size(), message);
      stream += with_length(message, service == kShortLengths ? 2 : 4);
    }
  }
  return stream;
}

/// Replies of the margay framing may come in any order.
std::multiset<std::string> messages_in(const std::string& stream) {
  std::multiset<std::string> messages;
  for (std::size_t at = 0; at < stream.size();) {
    const std::size_t bytes = 4 + static_cast<std::uint8_t>(stream.at(at + 3));
    messages.insert(stream.substr(at, bytes));
    at += bytes;
  }
  return messages;
}

void run_to_the_end(Rig& rig, StreamClient& client) {
  client.make_room(1U << 20U);
  client.half_close();
  for (unsigned round = 0; round < 100 && client.stream != nullptr; ++round) rig.settle();
  expect(client.stream == nullptr, "a connection ends once its client has");
}

void compare_cut_with_whole(Rig& rig, FuzzedDataProvider& input) {
  const auto service = input.ConsumeIntegralInRange<std::size_t>(0, kSockperf);
  const std::string stream = make_stream(input, service);
  const auto whole = rig.open_stream(service);
  whole->send(stream);
  run_to_the_end(rig, *whole);

  const auto cut = rig.open_stream(service);
  cut->room = 0;
  while (input.remaining_bytes() > 0) {
    cut->send(stream.substr(cut->unread.size(), input.ConsumeIntegralInRange<std::size_t>(0, 40)));
    cut->make_room(input.ConsumeIntegralInRange<std::size_t>(0, 40));
    rig.pass();
    if (input.ConsumeBool()) rig.host().turn(service);
  }
  cut->send(stream.substr(cut->unread.size()));
  run_to_the_end(rig, *cut);

  expect(service == kMargay ? messages_in(cut->received) == messages_in(whole->received)
                            : cut->received == whole->received,
         "where a stream is cut changes no reply");
  rig.settle();
  rig.pass(kTick);
  const nf::ConnectionLedger& connections = rig.ledger().loads[service].connections;
  expect(rig.ledger().services[service].in_flight + connections.open + connections.backlog_bytes == 0,
         "nothing is left held");
}

}  // namespace
}  // namespace margay::testing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static margay::testing::Rig rig{
      {"name: a, kernel: echo, tcp_port: 1, max_request: 64, backlog: 8",
       "name: b, kernel: echo, tcp_port: 2, max_request: 64, framing: raw",
       "name: c, kernel: echo, tcp_port: 3, max_request: 64, framing: raw, length_bytes: 2, backlog: 1",
       "name: d, kernel: echo, tcp_port: 4, max_request: 64, framing: sockperf"},
      {"service: a, host: a", "service: b, host: a", "service: c, host: a", "service: d, host: a"}};
  [[maybe_unused]] static const bool connected = (rig.connect(), true);
  FuzzedDataProvider input{data, size};
  margay::testing::compare_cut_with_whole(rig, input);
  return 0;
}
