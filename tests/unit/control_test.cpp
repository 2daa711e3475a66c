#include <gmock/gmock.h>
#include <sys/socket.h>

#include <future>

#include "control/session.hpp"

namespace margay::control {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kKey = "0123456789abcdef";

Time soon() { return Clock::now() + kSetupLimit; }

std::pair<Stream, Stream> stream_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "make a socket pair");
  return {Stream{FileDescriptor{ends[0]}, {}}, Stream{FileDescriptor{ends[1]}, {}}};
}

std::future<Session> greet(Stream& stream, Role role, std::string_view key = kKey) {
  return std::async(std::launch::async, [&stream, role, key] { return Session{stream, role, key}; });
}

/// What the action throws. Unlike ThrowsMessage, it never runs the action twice.
std::string error_of(const auto& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

std::string framed(const std::string& payload) {
  const std::uint32_t length = htonl(static_cast<std::uint32_t>(payload.size()));
  return std::string{reinterpret_cast<const char*>(&length), sizeof length} + payload;
}

/// Passes one frame on, and returns it.
std::string relay(Stream& from, Stream& to) {
  std::uint32_t length = 0;
  from.read(sizeof length, soon()).copy(reinterpret_cast<char*>(&length), sizeof length);
  std::string frame = framed(from.read(ntohl(length), soon()));
  to.write(frame, soon());
  return frame;
}

class Control : public ::testing::Test {
 protected:
  std::pair<Stream, Stream> streams = stream_pair();
  Stream& dpu_end = streams.first;
  Stream& host_end = streams.second;
};

TEST_F(Control, MessagesOfUnknownTypesAreSkipped) {
  std::future<Session> host = greet(host_end, Role::kHost);
  Session dpu{dpu_end, Role::kDpu, kKey};
  dpu.notify("from a later version");
  dpu.send(Ask{{{{"echo", 3, 100, true}}}, 250});
  const Ask ask = host.get().expect_ask();
  EXPECT_EQ(ask.links.at(0).at(0).service, "echo");
  EXPECT_EQ(ask.lost_after_ms, 250);
}

TEST_F(Control, BothSidesNameAWrongKey) {
  std::future<Session> host = greet(host_end, Role::kHost, "another key entirely");
  EXPECT_THAT(error_of([&] { greet(dpu_end, Role::kDpu).get(); }), HasSubstr("another key"));
  EXPECT_THAT(error_of([&] { host.get(); }), HasSubstr("another key"));
}

TEST_F(Control, AnotherVersionIsRefusedWithBothNumbers) {
  dpu_end.write(framed(R"({"protocol": 99, "ring_format": 1, "new": []})"), soon());
  EXPECT_THAT(error_of([&] { greet(host_end, Role::kHost).get(); }),
              HasSubstr("protocol 99 and ring format 1, and this program has 1"));
}

TEST_F(Control, AnotherProtocolIsRefusedAtOnce) {
  for (const std::string& opening :
       {std::string{"GET / HTTP/1.1\r\n"}, framed("[1]"), framed(R"({"protocol": "1"})")}) {
    auto [stranger, host] = stream_pair();
    stranger.write(opening, soon());
    Stream& end = host;
    EXPECT_THAT(error_of([&] { greet(end, Role::kHost).get(); }), HasSubstr("not margay"));
  }
}

TEST_F(Control, ARecordedHandshakeFailsWhenReplayed) {
  auto [to_host, real_host] = stream_pair();
  std::future<Session> dpu = greet(dpu_end, Role::kDpu);
  std::future<Session> host = greet(real_host, Role::kHost);
  std::string recording;
  for (unsigned round = 0; round < 2; ++round) {
    recording += relay(host_end, to_host);
    relay(to_host, host_end);
  }
  dpu.get();
  host.get();

  std::pair<Stream, Stream> again = stream_pair();
  again.first.write(recording, soon());
  EXPECT_THAT(error_of([&] { greet(again.second, Role::kHost).get(); }), HasSubstr("another key"));
}

TEST_F(Control, APeerThatFallsSilentIsLost) {
  std::future<Session> greeting = greet(host_end, Role::kHost);
  Session dpu{dpu_end, Role::kDpu, kKey};
  greeting.get().notify("heartbeat");
  dpu.keep_alive(std::chrono::milliseconds{20}, 20);
  EXPECT_THAT(error_of([&] {
                for (unsigned i = 0; i < 500; ++i) dpu.poll();
              }),
              HasSubstr("no heartbeat"));
}

TEST_F(Control, ALastWordIsFoundAfterAHeartbeatHasFailed) {
  for (const std::string_view last_word : {kKernelFault, kDraining}) {
    std::pair<Stream, Stream> ends = stream_pair();
    std::optional<Stream> host_socket{std::move(ends.second)};
    std::future<Session> greeting = greet(*host_socket, Role::kHost);
    Session dpu{ends.first, Role::kDpu, kKey};
    Session host = greeting.get();
    dpu.notify("heartbeat");  // Unread, it turns the close into a reset.
    host.notify("heartbeat");
    host.notify(last_word);
    host_socket.reset();

    EXPECT_THAT(error_of([&] { dpu.notify("heartbeat"); }), HasSubstr("cannot write"));
    EXPECT_EQ(dpu.left_unread(kKernelFault), last_word == kKernelFault);
  }
}

TEST_F(Control, AFieldOutOfRangeIsRefusedByName) {
  std::future<Session> host = greet(host_end, Role::kHost);
  Session{dpu_end, Role::kDpu, kKey}.send(Ask{{{{"echo", 1, 100, false}}}, -1});
  EXPECT_THAT(error_of([&] { host.get().expect_ask(); }), HasSubstr("`lost_after_ms` is missing or out of"));
}

TEST_F(Control, AGrantMustBeSoundAndAnswerTheAsk) {
  std::future<Session> greeting = greet(host_end, Role::kHost);
  Session dpu{dpu_end, Role::kDpu, kKey};
  Session host = greeting.get();
  std::uint64_t end = 16;
  Grant grant;
  grant.layout.links = {{0, 8, 8, {ring::place_rings({.max_body = 100}, {}, end)}}};
  const auto verdict = [&](std::uint64_t region_bytes, std::uint32_t count, std::uint32_t max_body) {
    grant.layout.region_bytes = region_bytes;
    host.send(grant);
    return error_of([&] { dpu.expect_grant({{{{"echo", count, max_body, false}}}}); });
  };
  EXPECT_EQ(verdict(end, 1, 100), "no error");
  EXPECT_THAT(verdict(end - 1, 1, 100), HasSubstr("outside the region"));
  EXPECT_THAT(verdict(end, 2, 100), HasSubstr("other workers than asked"));
  EXPECT_THAT(verdict(end, 1, 101), HasSubstr("other workers than asked"));
}

}  // namespace
}  // namespace margay::control
