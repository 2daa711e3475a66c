// An RDMA client that breaks one rule, for client_cases.py. Usage: rogue-client TARGET MISDEED
// It prints "misbehaving" once it does, and "ended" when the server has refused it or ended the connection.

#include <cstdio>

#include "core/failure.hpp"
#include "core/queue_pair.hpp"
#include "core/wire.hpp"

namespace {

using namespace margay;
namespace pieces = verbs::pieces;

void say(std::string_view line) {
  fmt::print("{}\n", line);
  static_cast<void>(std::fflush(stdout));
}

std::string big_endian(std::uint32_t number) {
  const auto bytes = std::bit_cast<std::array<char, 4>>(htobe32(number));
  return {bytes.data(), bytes.size()};
}

/// A piece that gives no credit back, and is full of a request that claims to be `length` bytes long.
std::string piece_of_request(std::uint32_t length = pieces::kMostData - 4) {
  const framing::Header header = client::request_header({}, 0, 0, false);
  std::string piece = big_endian(0) + big_endian(length);
  piece.append(reinterpret_cast<const char*>(header.data()), header.size());
  piece.resize(pieces::kBytes);
  return piece;
}

/// It never gives a credit back, so the server's replies soon cannot leave.
class Rogue {
 public:
  Rogue(const client::Destination& destination, const pieces::Hello& hello)
      : pair_{destination, hello, Time::max()}, credits_{pair_.granted()} {}

  void send(std::string_view piece) {
    while (!pair_.may_send()) wait();
    std::memcpy(pair_.next_piece().data(), piece.data(), piece.size());
    pair_.send(piece.size());
  }

  void send_within_credits(std::string_view piece) {
    while (credits_ == 0) wait();
    --credits_;
    send(piece);
  }

  void wait_until_sent() {
    while (!pair_.all_sent()) wait();
  }

  /// Throws once the connection has ended.
  void wait() {
    client::wait_for(pair_.watched(), Time::max());
    pair_.poll([this](std::span<const std::byte> piece) {
      std::uint32_t returned = 0;
      std::memcpy(&returned, piece.data(), sizeof returned);
      credits_ += be32toh(returned);
    });
    throw_if_ended();
  }

  /// It takes no completion, and so posts no receive again.
  void wait_without_receiving() {
    client::wait_for(client::watching(pair_.watched()[1].fd), Time::max());
    throw_if_ended();
  }

 private:
  void throw_if_ended() {
    pair_.check_for_end();
    if (pair_.failure()) throw client::Failure{client::Fault::kDisconnected, "{}", *pair_.failure()};
  }

  client::QueuePair pair_;
  unsigned credits_;
};

[[noreturn]] void misbehave(const client::Destination& destination, std::string_view misdeed) {
  const bool boasts = misdeed == "grant-credits-without-receives";
  pieces::Hello hello = pieces::make_hello(boasts ? pieces::kMostCredits : client::QueuePair::kDepth);
  if (misdeed == "bad-hello") hello[3] = 99;
  Rogue rogue{destination, hello};

  if (misdeed == "stop-in-mid-message") {
    rogue.send(piece_of_request(3 * pieces::kBytes));
    rogue.wait_until_sent();
  }
  say("misbehaving");
  if (misdeed == "length-of-4-gib") rogue.send(piece_of_request(0xFFFF'FFFF));
  if (misdeed == "short-piece") rogue.send("ab");
  if (misdeed == "return-unearned-credits") rogue.send(big_endian(pieces::kMostCredits + 1));
  if (misdeed == "exceed-credits") {
    for (;;) rogue.send(piece_of_request());
  }
  if (misdeed == "never-read") {
    for (;;) rogue.send_within_credits(piece_of_request());
  }
  if (boasts) {
    // The replies to these take more receives than it has.
    constexpr std::uint32_t kPieces = 2 * client::QueuePair::kDepth;
    rogue.send_within_credits(piece_of_request(kPieces * pieces::kMostData - 4));
    const std::string more(pieces::kBytes, '\0');
    for (std::uint32_t i = 1; i < kPieces; ++i) rogue.send_within_credits(more);
    for (;;) rogue.wait_without_receiving();
  }
  for (;;) rogue.wait();
}

}  // namespace

int main(int count, char** words) {
  try {
    if (count != 3) throw UsageError{"usage: rogue-client TARGET MISDEED"};
    misbehave(client::parse_destination(words[1]).value(), words[2]);
  } catch (const client::Failure& failure) {
    std::printf("ended: %s\n", failure.what());
    return 0;
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 2;
  }
}
