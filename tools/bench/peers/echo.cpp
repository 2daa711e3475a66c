#include <pthread.h>

#include <atomic>
#include <cstdio>
#include <thread>

#include "burst.hpp"

namespace margay::bench {
namespace {

void idle(Wait wait) {
  if (wait != Wait::kPoll) std::this_thread::yield();
}

/// A thread that does nothing but acknowledge each burst: the least that a visit to a worker can cost.
class Hop {
 public:
  Hop(unsigned cpu, Wait wait) : thread_{[this, wait](const std::stop_token& stop) { run(wait, stop); }} {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(cpu, &cpus);
    if (const int code = pthread_setaffinity_np(thread_.native_handle(), sizeof cpus, &cpus); code != 0)
      throw Error{"cannot run on CPU {}: {}", cpu, errno_text(code)};
  }

  void visit(Wait wait) {
    asked_.store(true, std::memory_order_release);
    while (asked_.load(std::memory_order_acquire)) idle(wait);
  }

 private:
  void run(Wait wait, const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      if (asked_.load(std::memory_order_acquire)) asked_.store(false, std::memory_order_release);
      idle(wait);
    }
  }

  alignas(64) std::atomic<bool> asked_ = false;
  std::jthread thread_;
};

void clear_client_flag(std::span<std::byte> message) {
  constexpr std::size_t kLowFlags = 9;
  if (message.size() > kLowFlags) message[kLowFlags] &= ~std::byte{1};
}

}  // namespace

void serve(const sockaddr_in& address, const Echo& echo) {
  const FileDescriptor udp = roomy_udp_socket();
  checked(bind(udp.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address), "bind the socket");
  std::optional<Hop> hop;
  if (echo.hop_cpu) hop.emplace(*echo.hop_cpu, echo.hop_wait);
  fmt::print(stderr, "socket-peer is ready\n");

  for (Burst burst{true};;) {
    const unsigned count = burst.receive(udp, echo.wait == Wait::kBlock ? MSG_WAITFORONE : MSG_DONTWAIT);
    if (count == 0) {
      idle(echo.wait);
      continue;
    }
    if (hop) hop->visit(echo.wait);
    for (unsigned i = 0; echo.sockperf && i < count; ++i) clear_client_flag(burst.body(i));
    burst.send(udp, count);
  }
}

}  // namespace margay::bench
