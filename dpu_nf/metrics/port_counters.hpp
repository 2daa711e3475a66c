#pragma once

#include <cstdint>

namespace margay::nf {

struct PortCounters {
  std::uint64_t missed = 0;        ///< Frames that found the receive queue, or a socket's buffer, full.
  std::uint64_t no_mbuf = 0;       ///< Times that the driver could get no mbuf.
  std::uint64_t mbufs_in_use = 0;  ///< Those in the port's own queues included.
  bool has_mbufs = true;
  std::uint64_t reassembly_failures = 0;  ///< Linux's, where there are no mbufs.
};

}  // namespace margay::nf
