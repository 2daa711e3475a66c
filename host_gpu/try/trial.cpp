#include "try/trial.hpp"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <thread>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "plugin/library.hpp"

namespace margay::host {
namespace {

constexpr std::uint64_t kFlow = 2;

control::Want want_for(const config::Service& service) {
  control::Want want{service.name, 1, service.max_body(), true};
  for (const config::Peer& peer : service.peers) want.peers.push_back(peer.name);
  return want;
}

ring::Envelope first_envelope(const Trial::Request& request) {
  ring::Envelope envelope{};
  envelope.arrival_ns =
      static_cast<std::uint64_t>(std::chrono::system_clock::now().time_since_epoch() / Duration{1});
  envelope.one_way = request.one_way;
  envelope.tick = request.tick;
  if (request.tick) return envelope;
  std::memcpy(envelope.address, IpAddress::v4(0).or_loopback().bytes().data(), sizeof envelope.address);
  envelope.port = 1;
  return envelope;
}

ring::BatchHeader write_batch(std::byte* batch, const ring::Shape& shape, std::span<const std::byte> body,
                              ring::Envelope envelope, std::string_view answer, std::uint32_t sequence,
                              ring::Ticket& ticket) {
  const auto bytes = static_cast<std::uint32_t>(body.size());
  if (shape.is_wide(bytes)) {
    std::ranges::copy(body, batch + ring::kWideBodyAt);
    return ring::write_wide_table(batch, shape, bytes, 1, sequence, ticket);
  }
  ring::BatchWriter writer{batch, 1, shape};
  if (shape.envelope_bytes > 0) {
    writer.add(envelope, body, std::as_bytes(std::span{answer}), envelope.tick != 0 ? ring::kTickFlow : kFlow,
               ticket);
  } else {
    std::ranges::copy(body, writer.add(bytes, 1, ticket));
  }
  return writer.finish(sequence);
}

}  // namespace

Trial::Trial(const config::Config& config, PlayedPeers peers)
    : service_{config.services.front()},
      peers_{std::move(peers)},
      workers_{config, 0, open_device(config.hosts.front(), config.idle)},
      loan_{workers_.lend({.links = {{want_for(service_)}}, .features = control::own_features()})},
      count_{loan_.layout().first_count} {}

const std::byte* Trial::run_step(std::span<const std::byte> body, ring::Envelope envelope,
                                 std::string_view answer, ring::Ticket& ticket) {
  std::byte* region = loan_.region().for_host;
  const ring::LinkLayout& link = loan_.layout().links.front();
  const auto& [shape, requests, replies, access] = link.workers.front();

  const ring::BatchHeader header =
      write_batch(region + requests.offset + request_at_, shape, body, envelope, answer, ++count_, ticket);
  const std::byte* reply_batch = region + replies.offset + reply_at_;
  request_at_ = requests.after(request_at_, header.request_bytes);
  reply_at_ = replies.after(reply_at_, header.reply_bytes);

  detail::store_relaxed(loan_.mailbox(0).error_cause, detail::ErrorCause::kNone);
  const std::uint64_t counter = ring::Counter::of(count_).word;
  detail::store_release(*reinterpret_cast<std::uint64_t*>(region + link.published_at), counter);
  const Time deadline = Clock::now() + service_.timeout;
  while (detail::load_acquire(*reinterpret_cast<std::uint64_t*>(region + link.done_at)) != counter) {
    workers_.require_running();
    if (Clock::now() > deadline)
      throw Error{"the kernel did not finish in {:g} s; if it is only slow, raise --timeout",
                  seconds(service_.timeout)};
    std::this_thread::sleep_for(std::chrono::microseconds{50});
  }
  return reply_batch;
}

PlayedAnswer Trial::play(const ring::Asked& asked) {
  if (asked.terms.peer >= service_.peers.size())
    throw Error{"the kernel asked a peer that `Setup::peer` did not give it"};
  const std::string& name = service_.peers[asked.terms.peer].name;
  spdlog::info("the kernel asks {}: {}", name,
               in_quotes({reinterpret_cast<const char*>(asked.bytes.data()), asked.bytes.size()}));
  std::deque<PlayedAnswer>& answers = peers_.at(name);
  PlayedAnswer answer = answers.front();
  if (answers.size() > 1) answers.pop_front();
  const std::uint32_t most = std::min(asked.terms.most_answer_bytes,
                                      loan_.layout().links.front().workers.front().shape.most_answer_bytes());
  if (answer.bytes.size() <= most) return answer;
  spdlog::warn("an answer of {} bytes counts as failed, since the kernel has room for {}",
               answer.bytes.size(), most);
  return {};
}

Trial::Answer Trial::call(const Request& request) {
  ring::Envelope envelope = first_envelope(request);
  for (PlayedAnswer heard; envelope.step < ring::kMaxSteps; ++envelope.step) {
    ring::Ticket ticket;
    const std::byte* replies = run_step(request.body, envelope, heard.bytes, ticket);
    const ring::Result result = ring::read_result(replies, ticket);
    if (const auto asked =
            result.is_question() ? ring::read_question(replies, ticket, result) : std::nullopt) {
      heard = play(*asked);
      envelope.answer = static_cast<std::uint8_t>(heard.status) & 3U;
      envelope.peer = asked->terms.peer & 15U;
      continue;
    }
    if (!ring::sound(result, ticket)) throw Error{"the kernel wrote outside its reply room"};
    const std::byte* reply = replies + ticket.room_at;
    return {result.ending(),
            {reply, reply + result.bytes()},
            result.ending() == ring::Outcome::kKernelError ? error_cause(ticket.room_bytes) : ""};
  }
  return {
      ring::Outcome::kKernelError, {}, fmt::format("the call had not ended after {} steps", ring::kMaxSteps)};
}

std::string Trial::error_cause(std::uint32_t room_bytes) const {
  if (config::names_model(service_.kernel)) return "the model failed on it";
  if (!describe_kernel(service_.kernel).features.contains(detail::kErrorCausesFeature)) {
    return "it failed, did not end the call, or asked for more than its reply room; rebuild the plug-in to "
           "learn which";
  }
  const detail::Mailbox& mailbox = loan_.mailbox(0);
  if (mailbox.error_cause == detail::ErrorCause::kFailed)
    return "the kernel called fail(Failure::kKernelError)";
  if (mailbox.error_cause == detail::ErrorCause::kReplyTooLong) {
    return fmt::format(
        "the kernel asked for a reply of {} bytes, and its reply room is {}; its constructor sets that with "
        "reply_room",
        mailbox.asked_bytes, room_bytes);
  }
  if (mailbox.error_cause == detail::ErrorCause::kQuestionTooLong) {
    return fmt::format(
        "the kernel asked a question of {} bytes, which is more than its constructor gave `peer`",
        mailbox.asked_bytes);
  }
  return "the kernel did not end the call; the lane that leads its team must call reply, fail or no_reply";
}

}  // namespace margay::host
