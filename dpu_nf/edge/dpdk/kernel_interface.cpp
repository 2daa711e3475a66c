#include "edge/dpdk/kernel_interface.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/ioctl.h>

#include "base/errors.hpp"
#include "base/handles.hpp"

namespace margay::nf {

std::optional<KernelInterface> find_kernel_interface(unsigned index) {
  ifreq request{};
  if (if_indextoname(index, request.ifr_name) == nullptr) return std::nullopt;
  const FileDescriptor any{checked(socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), "open a socket")};
  checked(ioctl(any.get(), SIOCGIFMTU, &request), "read the MTU of the port's interface");
  return KernelInterface{request.ifr_name, static_cast<unsigned>(request.ifr_mtu)};
}

bool kernel_has_address(std::uint32_t address) {
  ifaddrs* first = nullptr;
  checked(getifaddrs(&first), "list the kernel's addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner{first, freeifaddrs};
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || entry->ifa_addr->sa_family != AF_INET) continue;
    if (ntohl(reinterpret_cast<const sockaddr_in*>(entry->ifa_addr)->sin_addr.s_addr) == address) return true;
  }
  return false;
}

}  // namespace margay::nf
