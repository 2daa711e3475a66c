#include <cstdio>

#include "burst.hpp"
#include "hop.hpp"

namespace margay::bench {
namespace {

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
