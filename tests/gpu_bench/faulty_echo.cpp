#include <chrono>
#include <margay/kernel.hpp>
#include <thread>

/// An echo that goes wrong at its second request, in the way that the request's length chooses. Every run
/// has two: one that warms up and one that counts.
struct FaultyEcho {
  enum Fault : unsigned { kWrongByte = 101, kOldReply, kNoReply, kStall };

  explicit FaultyEcho(margay::Setup& setup) : first_{setup.per_worker<std::uint8_t>(kStall + 1)} {
    setup.reply_room_like_request();
  }

  void serve(margay::Batch& batch) const {
    batch.each([&](margay::Team team, margay::Call call) {
      const auto body = call.request();
      const auto reply = call.reply_unzeroed(body.size());
      const auto first = batch.own(first_);
      team.copy(reply, body);
      if (std::exchange(first[kStall], 1) == 0) return team.copy(first, body);
      if (body.size() == kWrongByte) reply[body.size() - 1] ^= 1U;
      if (body.size() == kOldReply) team.copy(reply, first);
      if (body.size() == kNoReply) call.no_reply();
      if (body.size() == kStall) std::this_thread::sleep_for(std::chrono::hours{1});
    });
  }

  margay::PerWorker<std::uint8_t> first_;
};

MARGAY_KERNEL(echo, FaultyEcho)
