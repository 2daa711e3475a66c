#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "expect.hpp"
#include "verbs/pieces.hpp"

namespace margay::testing {
namespace {

namespace pieces = verbs::pieces;

/// Whatever a client sends, it never has more data unread, or more sends unanswered, than the credits allow.
void face_any_client(FuzzedDataProvider& input) {
  const auto hello = input.ConsumeBytes<std::uint8_t>(input.ConsumeIntegralInRange<std::size_t>(0, 8));
  const auto offered = pieces::read_hello(hello);
  if (offered)
    expect(*offered <= pieces::kMostCredits &&
               std::ranges::equal(pieces::make_hello(*offered), std::span{hello}.first(6)),
           "a hello reads as it was made");
  const unsigned granted = offered.value_or(3);
  constexpr unsigned kGiven = 4;
  pieces::Credits credits{kGiven, granted};
  unsigned unread = 0;
  std::int64_t unanswered = 0;
  while (input.remaining_bytes() > 0) {
    std::vector<std::byte> piece(
        input.PickValueInArray<std::size_t>({0, 3, 4, 4, 5, 5, 5, pieces::kBytes, pieces::kBytes + 1}));
    const auto returned =
        input.ConsumeBool() ? input.ConsumeIntegralInRange(0U, 3U) : input.ConsumeIntegral<std::uint32_t>();
    const std::uint32_t header = htobe32(returned);
    if (piece.size() >= sizeof header) std::memcpy(piece.data(), &header, sizeof header);
    const auto data = credits.receive(piece);
    if (!data) return;
    expect(data->size() + pieces::kHeaderBytes == piece.size() && data->size() <= pieces::kMostData,
           "data is what follows the header");
    unread += data->empty() ? 0U : 1U;
    unanswered -= returned;
    expect(unread <= kGiven && unanswered >= 0, "a client keeps within its credits");
    if (input.ConsumeBool()) {
      credits.note_all_consumed();
      unread = 0;
    }
    const bool with_data = input.ConsumeBool() && credits.may_send_data();
    if (with_data || credits.must_return()) credits.send(piece.data(), with_data);
    unanswered += with_data ? 1 : 0;
    expect(unanswered <= granted, "the server keeps within its own");
  }
}

/// Two sides that keep the rules, in any order of events, never overrun each other's receives or get stuck.
void run_two_honest_sides(FuzzedDataProvider& input) {
  const std::array given{input.ConsumeIntegralInRange(1U, 9U), input.ConsumeIntegralInRange(1U, 9U)};
  std::array sides{pieces::Credits{given[0], given[1]}, pieces::Credits{given[1], given[0]}};
  std::array<std::deque<std::vector<std::byte>>, 2> towards;
  const auto send = [&](std::size_t side, bool with_data) {
    if (with_data ? !sides[side].may_send_data() : !sides[side].must_return()) return;
    sides[side].send(towards[1 - side].emplace_back(with_data ? 5 : 4).data(), with_data);
    expect(towards[1 - side].size() <= given[1 - side] + pieces::kFreePieces, "every piece finds a receive");
  };
  const auto receive = [&](std::size_t side) {
    if (towards[side].empty()) return;
    expect(sides[side].receive(towards[side].front()).has_value(), "an honest piece is taken");
    towards[side].pop_front();
  };
  while (input.remaining_bytes() > 0) {
    const auto choice = input.ConsumeIntegralInRange<std::size_t>(0, 7);
    const std::size_t side = choice % 2;
    if (choice < 4) send(side, choice < 2);
    if (choice / 2 == 2) receive(side);
    if (choice / 2 == 3) sides[side].note_all_consumed();
  }
  for (const std::size_t side : {0U, 1U, 0U, 1U}) {
    while (!towards[side].empty()) receive(side);
    sides[side].note_all_consumed();
    send(side, false);
  }
  expect(sides[0].may_send_data() && sides[1].may_send_data(), "both can go on");
}

}  // namespace
}  // namespace margay::testing

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input{data, size};
  if (input.ConsumeBool()) {
    margay::testing::face_any_client(input);
  } else {
    margay::testing::run_two_honest_sides(input);
  }
  return 0;
}
