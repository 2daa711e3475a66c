#include "base/local_addresses.hpp"

#include <ifaddrs.h>
#include <net/if.h>

#include "base/errors.hpp"
#include "base/handles.hpp"
#include "base/socket_name.hpp"

namespace margay {

std::vector<LocalAddress> local_addresses() {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "list this machine's addresses");
  const Owned<ifaddrs, freeifaddrs> list{first};
  std::vector<LocalAddress> found;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const int family = entry->ifa_addr == nullptr ? AF_UNSPEC : entry->ifa_addr->sa_family;
    if (family != AF_INET && family != AF_INET6) continue;
    const IpAddress mask = SocketName{*entry->ifa_netmask}.endpoint().address;
    const int prefix =
        family == AF_INET ? std::popcount(mask.as_v4()) : std::popcount(mask.high) + std::popcount(mask.low);
    found.push_back({{SocketName{*entry->ifa_addr}.endpoint().address, static_cast<unsigned>(prefix)},
                     if_nametoindex(entry->ifa_name)});
  }
  return found;
}

}  // namespace margay
