#include "try/trial.hpp"

#include <algorithm>
#include <thread>

#include "base/errors.hpp"
#include "plugin/library.hpp"
#include "ring/batch_writer.hpp"

namespace margay::host {
namespace {

ring::BatchHeader write_batch(std::byte* batch, const ring::Shape& shape, std::span<const std::byte> body,
                              std::uint32_t sequence, ring::Ticket& ticket) {
  const auto bytes = static_cast<std::uint32_t>(body.size());
  if (shape.is_wide(bytes)) {
    std::ranges::copy(body, batch + ring::kWideBodyAt);
    return ring::write_wide_table(batch, shape, bytes, 1, sequence, ticket);
  }
  ring::BatchWriter writer{batch, 1, shape};
  std::ranges::copy(body, writer.add(bytes, 1, ticket));
  return writer.finish(sequence);
}

}  // namespace

Trial::Trial(const config::Config& config)
    : service_{config.services.front()},
      workers_{config, 0, open_device(config.hosts.front(), config.idle)},
      loan_{workers_.lend(
          {.links = {{{service_.name, 1, service_.max_body(), true}}}, .features = control::own_features()})},
      count_{loan_.layout().first_count} {}

Trial::Answer Trial::call(std::span<const std::byte> body) {
  std::byte* region = loan_.region().for_host;
  const ring::LinkLayout& link = loan_.layout().links.front();
  const auto& [shape, requests, replies] = link.workers.front();

  ring::Ticket ticket;
  const ring::BatchHeader header =
      write_batch(region + requests.offset + request_at_, shape, body, ++count_, ticket);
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

  const ring::Result result = ring::read_result(reply_batch, ticket);
  if (!ring::sound(result, ticket)) throw Error{"the kernel wrote outside its reply room"};
  const std::byte* reply = reply_batch + ticket.room_at;
  return {result.ending(),
          {reply, reply + result.bytes()},
          result.ending() == ring::Outcome::kKernelError ? error_cause(ticket.room_bytes) : ""};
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
  return "the kernel did not end the call; the lane that leads its team must call reply, fail or no_reply";
}

}  // namespace margay::host
