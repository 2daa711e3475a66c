#include <fmt/core.h>

#include <algorithm>

#include "doctor/checks/checks.hpp"
#include "doctor/checks/needs.hpp"

namespace margay::doctor {
namespace {

/// What margay-nf asks for, for each socket and direction.
constexpr std::uint64_t kSocketBufferBytes = 4 * kMebibyte;

}  // namespace

Verdict check_addresses(const Sockets& sockets, const config::Network& network) {
  if (!sockets.local) return warn("cannot read /proc/net/fib_trie", "look for the addresses in `ip address`");
  if (network.has_ipv6() && !sockets.has_ipv6)
    return fail("Linux runs without IPv6", "remove the IPv6 addresses from `network.address`");

  std::vector<IpNetwork> absent = network.addresses;
  std::erase_if(absent, [&](const IpNetwork& own) {
    return own.address.is_wildcard() || std::ranges::any_of(*sockets.local, [&](const IpNetwork& held) {
             return held.contains(own.address);
           });
  });
  if (absent.empty()) return pass("this machine can listen on " + addresses_text(network.addresses));
  return fail("this machine does not have " + addresses_text(absent),
              fmt::format("`sudo ip address add {}/PREFIX dev INTERFACE`, or change `network.address`",
                          to_string(absent.front().address)));
}

Verdict check_socket_buffers(const Sockets& sockets) {
  const std::string remedy =
      fmt::format("`sudo sysctl -w net.core.rmem_max={0} net.core.wmem_max={0}`", kSocketBufferBytes);
  if (!sockets.rmem_max || !sockets.wmem_max)
    return warn("cannot read rmem_max and wmem_max in /proc/sys/net/core", remedy);
  const std::string found =
      fmt::format("a socket may have {} to receive and {} to send; margay-nf asks for {}",
                  size_text(*sockets.rmem_max), size_text(*sockets.wmem_max), size_text(kSocketBufferBytes));
  if (std::min(*sockets.rmem_max, *sockets.wmem_max) >= kSocketBufferBytes) return pass(found);
  return warn(found + ", so a burst may be dropped", remedy);
}

}  // namespace margay::doctor
