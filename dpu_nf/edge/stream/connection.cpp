#include "edge/stream/connection.hpp"

namespace margay::nf {
namespace {

/// A client is stalled if it is waited for so long, and moves less than a block meanwhile.
constexpr Duration kStalledAfter = std::chrono::milliseconds{500};

}  // namespace

void ByteStream::wake() const { connection->wake(); }

Connection::Connection(Commons& commons, std::unique_ptr<ByteStream> stream, Door::Pass pass)
    : commons_{commons},
      stream_{std::move(stream)},
      pass_{std::move(pass)},
      inbox_{commons.pool},
      output_{commons.pool},
      last_active_{commons.now},
      slow_since_{commons.now} {
  stream_->connection = this;
  ++commons_.ledger.begun;
  ++commons_.ledger.open;
  wake();
}

void Connection::review() {
  if (!stream_) return;
  const Time now = commons_.now;
  const config::Service& service = commons_.service;
  const bool awaited = message_awaited_since_ || output_blocked_since_;
  if (!awaited || moved_ >= Block::kMostBytes) {
    slow_since_ = now;
    moved_ = 0;
  }
  const auto lasted = [&](const std::optional<Time>& since) {
    return since && now - *since > service.connections.message_timeout;
  };
  const bool stalled = now - slow_since_ > kStalledAfter;
  if (lasted(message_awaited_since_) || lasted(output_blocked_since_)) {
    reset(Closed::kMessageTimeout);
  } else if (stalled && (commons_.draining || holds_up_others())) {
    reset(commons_.draining ? Closed::kDrained : Closed::kStalled);
  } else if (!awaited && calls_ == 0 && !in_mid_message() &&
             now - last_active_ > service.connections.idle_timeout) {
    const std::size_t undelivered = stream_->undelivered();
    if (undelivered == 0 || undelivered == std::exchange(undelivered_, undelivered))
      return reset(Closed::kIdleTimeout);
    last_active_ = now;
  } else if (output_blocked_since_) {
    // Linux tells of room only once there is much, so a slow reader would pass for one that has stopped.
    stream_->writable = true;
    wake();
  } else if (waits_for_) {
    wake();
  }
}

bool Connection::holds_up_others() {
  if (long_inbox_ && !commons_.line(Need::kInbox).empty()) return true;
  const std::uint64_t held = charged_ + output_.capacity();
  const bool others_wait = commons_.line(Need::kMemory).size() + commons_.line(Need::kMuchMemory).size() +
                               commons_.line(Need::kMostMemory).size() >
                           (waits_for_ ? 1 : 0);
  return others_wait && held > 0 && held * commons_.ledger.open >= commons_.charged;
}

/// It may be called while the inbox is being parsed, so that is dropped later.
void Connection::close(Closed reason) {
  if (closing_) return;
  closing_ = reason;
  stop_ = Stop::kClosing;
  wake();
}

void Connection::drop_input() {
  leave_line();
  inbox_.clear();
  set_long_inbox(false);
  message_awaited_since_.reset();
  if (arriving_ == nullptr) return;
  charged_ -= arriving_->charge;
  commons_.charged -= arriving_->charge;
  commons_.give_back(*std::exchange(arriving_, nullptr));
}

void Connection::reset(Closed reason) {
  stream_->abort();
  // A client that has been told to go often answers with a reset.
  const bool was_closing = reason == Closed::kBroken && closing_ && closing_ != Closed::kByClient;
  end(was_closing ? *closing_ : reason);
}

void Connection::end(Closed reason) {
  close(reason);
  drop_input();
  stream_.reset();
  pass_.place.reset();
  mute_ = true;
  output_.clear();
  charge_output();
  --commons_.ledger.open;
  ++commons_.ledger.closed[reason];
  wake();
}

}  // namespace margay::nf
