#pragma once

#include <sys/resource.h>

#include <cerrno>

#include "base/ip.hpp"

/// What the edges that listen through Linux share.
namespace margay::nf {

/// The usual soft limit of 1024 is there only for select().
inline void raise_descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

inline std::uint64_t descriptor_limit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

inline const char* remedy_for_bind(int cause, const IpAddress& address) {
  if (cause == EADDRINUSE) return "stop what is using it, or choose another port";
  if (cause == EACCES) return "choose a port above 1023, or grant margay-nf CAP_NET_BIND_SERVICE";
  if (address.is_loopback()) {
    return address.is_v4() ? "bring it up with `ip link set lo up`"
                           : "see that IPv6 is not switched off, and that `ip address` shows lo as up";
  }
  return "choose an address that `ip address` shows";
}

}  // namespace margay::nf
