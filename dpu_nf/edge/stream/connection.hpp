#pragma once

#include <memory>

#include "edge/stream/byte_stream.hpp"
#include "edge/stream/commons.hpp"
#include "edge/stream/door.hpp"

namespace margay::nf {

/// One client, over either transport. It cuts the client's bytes into calls no faster than they can be served
/// and their replies leave, and it outlives its stream until the last of them has ended.
///
/// connection_input.cpp has the way in, connection_output.cpp the way out, and connection.cpp its limits and
/// its end.
class Connection {
 public:
  Connection(Commons& commons, std::unique_ptr<ByteStream> stream, Door::Pass pass);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Gives it a turn, in this pass or the next.
  void wake() {
    if (!std::exchange(awake_, true)) commons_.awake.push_back(this);
  }
  /// The first half of a turn, which also resumes one that waits in a line.
  void take_input();
  /// The second. Returns whether it stays awake.
  bool give_output();
  /// Applies the limits. Call it several times a second.
  void review();
  /// Takes no more requests, and ends once the replies that are due have left.
  void close(Closed reason);
  [[nodiscard]] bool is_allowed() const { return !pass_.place || pass_.place->allows(pass_.client); }
  [[nodiscard]] bool finished() const { return !stream_ && calls_ == 0; }

  // As in StreamCall.
  [[nodiscard]] const IpEndpoint& client() const { return pass_.client; }
  [[nodiscard]] bool has_client() const { return !mute_; }
  void answer(StreamCall& call, framing::Status status, std::span<const std::byte> body);
  void fail(StreamCall& call, framing::Status status, bool wants_reply);
  void end_call(StreamCall& call);
  void widen_window(const StreamCall& served);

  std::size_t index = 0;  ///< Its owner's note.

 private:
  /// Why the last turn took no more.
  enum class Stop : std::uint8_t { kNeedsBytes, kHasItsShare, kWaitsInLine, kClosing };

  /// Returns the bytes that it used.
  std::size_t parse(std::span<const std::byte> bytes);
  bool begin_call(std::span<const std::byte>& bytes);
  /// True once `arriving_` has gone to the service.
  bool hand_over(Receipt receipt);
  void read_to_inbox();
  void read_to_call();
  [[nodiscard]] bool has_its_share() const {
    return calls_ >= window_ || charged_ + output_.capacity() >= commons_.share_bytes();
  }
  [[nodiscard]] bool in_mid_message() const { return !inbox_.empty() || skip_ > 0 || arriving_ != nullptr; }
  /// True if it may have that now. Otherwise it waits in line.
  bool gets(Need need, std::uint32_t charge = 0);
  void leave_line();
  void set_long_inbox(bool has_one);

  [[nodiscard]] bool keeps_order() const { return commons_.service.framing != config::Framing::kMargay; }
  void retire(StreamCall& call);
  void write_output();
  void charge_output();

  [[nodiscard]] bool holds_up_others();
  void drop_input();
  void reset(Closed reason);
  void end(Closed reason);

  Commons& commons_;
  std::unique_ptr<ByteStream> stream_;
  Door::Pass pass_;

  ByteChain inbox_;                 ///< At most one block, of bytes that are no call yet.
  StreamCall* arriving_ = nullptr;  ///< It lacks bytes, or a place.
  std::uint32_t skip_ = 0;          ///< What is left of a message that was refused.
  Stop stop_ = Stop::kNeedsBytes;
  bool long_inbox_ = false;
  std::optional<Need> waits_for_;
  /// Its entry while it is in no line, so that joining one allocates nothing.
  Commons::Line own_entry_{this};
  Commons::Line::iterator entry_ = own_entry_.begin();

  unsigned calls_ = 0;  ///< Handed over, and not retired.
  unsigned window_ = 2;
  bool handing_over_ = false;
  std::uint64_t charged_ = 0;
  StreamCall* oldest_ = nullptr;  ///< Those calls, if it keeps their order.
  StreamCall* newest_ = nullptr;

  ByteChain output_;
  std::size_t output_charge_ = 0;
  bool mute_ = false;
  bool awake_ = false;
  std::optional<Closed> closing_;

  Time last_active_;
  Time in_line_since_;
  std::optional<Time> message_awaited_since_;
  std::optional<Time> output_blocked_since_;
  /// Since then the client has been waited for, and has moved only `moved_` bytes.
  Time slow_since_;
  std::size_t moved_ = 0;
  std::size_t undelivered_ = 0;  ///< When it last seemed idle.
};

}  // namespace margay::nf
