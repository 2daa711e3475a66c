#pragma once

#include <netinet/in.h>

#include <cstdint>
#include <optional>

#include "base/clock.hpp"

namespace margay::bench {

inline constexpr unsigned kMostBytes = 1472;

/// What a thread does when it finds no work.
enum class Wait : std::uint8_t { kBlock, kPoll, kYield };

struct Echo {
  Wait wait = Wait::kPoll;
  bool sockperf = false;            ///< Marks each reply as sockperf's client expects.
  std::optional<unsigned> hop_cpu;  ///< Where a second thread sees each burst, as a worker of margay's would.
  Wait hop_wait = Wait::kPoll;
};

/// Answers datagrams in bursts, with recvmmsg and sendmmsg, until the process is killed.
[[noreturn]] void serve(const sockaddr_in& address, const Echo& echo);

/// Returns each connection's bytes as they come, or with `sockperf` each message that asks for an answer.
[[noreturn]] void serve_tcp(const sockaddr_in& address, const Echo& echo);

struct Load {
  unsigned bytes = 64;
  Duration length{};
  Duration stall{};
};

struct Outcome {
  std::uint64_t replies = 0;
  Duration taken{};
  Duration waited{};  ///< The part of `taken` in which no reply had come.
};

/// Keeps several flows' windows full. Throws unless every request is echoed once, in order and in time.
Outcome generate(const sockaddr_in& server, const Load& load);

struct Flows {
  unsigned count = 0;
  unsigned window = 1;  ///< The requests that each keeps in flight.
};

/// The same, but cheaper than any server that it loads: all flows share one socket, each with a loopback
/// address of its own, and a flow's datagrams travel together (GSO and GRO).
Outcome generate_on_loopback(const sockaddr_in& server, const Load& load, const Flows& flows);

/// How a body is wrapped on a connection.
enum class Protocol : std::uint8_t {
  kMargay,  ///< Its replies may come in any order.
  kRaw,     ///< A reply equals its request, so a plain echo server speaks this too.
  kRedis,   ///< The ECHO command.
};

/// The same over TCP, where a flow is a connection and its window is the depth of its pipeline.
Outcome generate_on_tcp(const sockaddr_in& server, const Load& load, const Flows& flows, Protocol protocol);

}  // namespace margay::bench
