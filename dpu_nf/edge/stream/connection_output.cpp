#include "edge/stream/connection.hpp"
#include "framing/stream.hpp"

namespace margay::nf {

bool StreamCall::has_client() const { return connection->has_client(); }
const IpEndpoint& StreamCall::client() const { return connection->client(); }

void StreamCall::answer(std::span<const std::byte> body) {
  connection->widen_window(*this);
  connection->answer(*this, framing::Status::kOk, body);
}
void StreamCall::fail(framing::Status status, bool wants_reply) {
  connection->fail(*this, status, wants_reply);
}
void StreamCall::dismiss() {
  connection->widen_window(*this);
  reply.clear();
  connection->end_call(*this);
}

void Connection::answer(StreamCall& call, framing::Status status, std::span<const std::byte> body) {
  // Small replies share blocks, which grow with what is waiting.
  constexpr std::size_t kLeastOutput = 1024;
  const auto rest = body.subspan(std::min(call.reply.size(), body.size()));
  const framing::ReplyStart start{commons_.service, call.request.front(), status,
                                  call.reply.size() + rest.size(), std::exchange(call.timing, std::nullopt)};
  const bool is_next = !keeps_order() || &call == oldest_;
  ByteChain early{commons_.pool};
  ByteChain& to = is_next ? output_ : early;
  const std::size_t more = is_next ? std::max(output_.size(), kLeastOutput) : 0;
  to.append(start.bytes(), call.reply.empty() ? rest.size() + more : 0);
  to.splice(call.reply);
  to.append(rest, more);
  call.reply.splice(early);
  end_call(call);
}

void Connection::fail(StreamCall& call, framing::Status status, bool wants_reply) {
  call.reply.clear();
  const config::Framing framing = commons_.service.framing;
  if (framing == config::Framing::kMargay && wants_reply && !mute_) return answer(call, status, {});
  if (framing == config::Framing::kRaw) {
    call.fatal = true;
    close(Closed::kRequestFailed);
  }
  end_call(call);
}

void Connection::end_call(StreamCall& call) {
  --commons_.calls_taken;
  last_active_ = commons_.now;
  if (commons_.now - call.taken_at > commons_.service.timeout / 2) window_ = std::max(window_ - 1, 1U);
  call.ended = true;
  if (!keeps_order()) retire(call);
  while (oldest_ != nullptr && oldest_->ended) retire(*std::exchange(oldest_, oldest_->next));
  charge_output();
  wake();
}

/// A client may pipeline more than its service gets through in a `timeout`. The rest must wait in the
/// transport, where no clock runs.
void Connection::widen_window(const StreamCall& served) {
  // Each of its round trips includes a queue that others have made.
  constexpr unsigned kModestStep = 8;
  // What the DPU ends by itself says nothing of how fast the workers are.
  if (!handing_over_ && commons_.now - served.taken_at < commons_.service.timeout / 4 &&
      2 * calls_ >= window_ && window_ < commons_.share_calls())
    window_ = std::min(window_ + (served.modest ? kModestStep : 1), commons_.share_calls());
}

void Connection::retire(StreamCall& call) {
  mute_ |= call.fatal;
  if (!mute_) output_.splice(call.reply);
  --calls_;
  charged_ -= call.charge;
  commons_.charged -= call.charge;
  commons_.give_back(call);
}

void Connection::charge_output() {
  commons_.charged += output_.capacity() - std::exchange(output_charge_, output_.capacity());
}

void Connection::write_output() {
  const bool bulk = output_.size() > Block::kMostBytes;
  if (bulk && commons_.bulk_written >= kBulkPerPass) return;
  std::array<iovec, 64> parts;  // NOLINT(*-member-init): gather fills what it returns
  const std::size_t count = stream_->write(output_.gather(parts, kBulkPerPass));
  if (count == 0) return;
  if (bulk) commons_.bulk_written += count;
  moved_ += count;
  last_active_ = commons_.now;
  output_blocked_since_.reset();
  output_.consume(count);
  charge_output();
}

bool Connection::give_output() {
  if (stream_ && !stream_->fault && !output_.empty() && stream_->writable) write_output();
  if (stream_ && stream_->fault) reset(*stream_->fault);
  if (stream_ && closing_) {
    drop_input();
    if (calls_ == 0 && output_.empty() && stream_->finish()) end(*closing_);
  }
  if (!stream_) return awake_ = false;

  if (!output_blocked_since_ && (!output_.empty() || (closing_ && calls_ == 0)))
    output_blocked_since_ = commons_.now;
  return awake_ = (!output_.empty() && stream_->writable) ||
                  (stop_ == Stop::kNeedsBytes && stream_->readable) ||
                  (stop_ == Stop::kHasItsShare && !has_its_share());
}

}  // namespace margay::nf
