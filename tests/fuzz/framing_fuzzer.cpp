#include <algorithm>

#include "expect.hpp"
#include "service/front_desk.hpp"

using margay::testing::expect;

namespace margay::nf {
namespace {

/// Takes a datagram through the front desk, with a kernel that echoes.
void serve(std::span<const std::byte> payload, config::Framing framing, unsigned header_bytes) {
  const config::Network network;
  config::Service service;
  service.framing = framing;
  service.header_bytes = header_bytes;
  service.max_request = 40;
  service.backlog = 1;
  ServiceLedger ledger;
  Tally<Frame> other_frames;
  Outbox outbox{1};
  FrontDesk desk{network, service, ledger, other_frames, outbox};
  if (Request* request = desk.admit({nullptr, payload, {0xC6120001, 1}, 1}, {})) {
    expect(desk.body_of(*request).size() + header_bytes == payload.size(), "a body is never cut short");
    expect(payload.size() <= service.max_request, "max_request holds");
    request->wants_reply ? desk.answer(*request, desk.body_of(*request)) : desk.finish_one_way(*request);
  }
  expect(outbox.replies().size() + outbox.releases().size() == 1, "the packet goes back once");
  expect(ledger.requests == 1 && ledger.in_flight == 0, "the request has ended");
  if (outbox.replies().empty() || framing == config::Framing::kRaw) return;

  const Reply& reply = outbox.replies().front();
  std::vector<std::byte> answer{reply.header.begin(), reply.header.begin() + reply.header_bytes};
  answer.insert(answer.end(), reply.body.begin(), reply.body.end());
  expect(answer.size() <= payload.size(), "an answer amplifies nothing");
  expect(framing::classify(service, answer) == framing::Kind::kNotARequest,
         "two servers cannot start a loop");
  const std::size_t id_at = framing == config::Framing::kMargay ? 8 : 0;
  expect(std::ranges::equal(payload.subspan(id_at, 8), std::span{answer}.subspan(id_at, 8)),
         "the id comes back");
}

}  // namespace
}  // namespace margay::nf

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using enum margay::config::Framing;
  const auto payload = std::as_bytes(std::span{data, size});
  for (const auto& [framing, header_bytes] :
       {std::pair{kRaw, 0U}, {kSockperf, 14U}, {kSockperf, 16U}, {kMargay, 16U}}) {
    margay::nf::serve(payload, framing, header_bytes);
  }
  return 0;
}
