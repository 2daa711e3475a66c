#include <algorithm>

#include "expect.hpp"
#include "service/admission.hpp"
#include "service/request_table.hpp"

using margay::testing::expect;

namespace margay::nf {
namespace {

/// Keeps what the outbox gives it.
struct Recorder : ConfirmedOnArrival {
  static Received receive(std::span<Arrival, kBurst> /*arrivals*/, EdgeCounters& /*counters*/) { return {}; }
  static std::uint32_t longest_send() { return ring::kMaxBody; }
  static std::size_t send_room() { return ring::kMaxBatch; }
  SendProgress send(std::span<const Send> sends, Time /*now*/) {
    send_or_drop(sends);
    return {.sent = sends.size()};
  }
  void send_or_drop(std::span<const Send> sends) {
    answers.insert(answers.end(), sends.begin(), sends.end());
  }
  void release(std::span<const MessageHandle> handles) { released += handles.size(); }

  std::vector<Send> answers;
  std::size_t released = 0;
};

/// Takes a datagram through admission and the table, with a kernel that answers in as many bytes.
void serve(std::span<const std::byte> payload, config::Framing framing, unsigned header_bytes) {
  config::Config config;
  config::Service& service = config.services.emplace_back();
  service.framing = framing;
  service.header_bytes = header_bytes;
  service.max_request = 40;
  service.backlog = 1;
  ServiceLedger ledger;
  Outbox outbox{1};
  RequestTable table{config, 0, Recorder::longest_send(), ledger, outbox};
  const Arrival arrival{{nullptr, payload.data(), static_cast<std::uint32_t>(payload.size())},
                        {IpAddress::v4(0xC6120001), 1},
                        1};
  std::array<ring::Result, 16> replies{};
  if (const Verdict verdict = Admission{config.network, service}.judge(arrival); verdict.refused) {
    table.refuse(arrival.message, verdict.wants_reply, verdict.reason);
  } else {
    expect(header_bytes <= payload.size(), "a request holds its header");
    expect(payload.size() <= service.max_request, "max_request holds");
    RequestList batch;
    batch.push_back(table.open(arrival, verdict.wants_reply, {}));
    const auto body_bytes = static_cast<std::uint16_t>(payload.size() - header_bytes);
    batch.front()->ticket = {ring::reply_table_bytes(1), body_bytes, 0};
    replies.front() = {ring::Outcome::kReply, body_bytes};
    expect(table.finish(batch, ReplyBatch{reinterpret_cast<const std::byte*>(replies.data())}),
           "the result is sound");
  }
  Recorder edge;
  outbox.send_replies(edge, {});
  outbox.send_the_rest(edge);
  expect(edge.answers.size() + edge.released == 1, "the packet goes back once");
  expect(ledger.requests == 1 && ledger.in_flight == 0, "the request has ended");
  if (edge.answers.empty() || framing == config::Framing::kRaw) return;

  const Send& reply = edge.answers.front();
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
