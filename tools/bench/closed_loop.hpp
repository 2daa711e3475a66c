#pragma once

#include <string>

#include "gpu/meter.hpp"
#include "metrics/ledger.hpp"

namespace margay::bench {

/// A load on one service, from clients that each send their next request as soon as they get a reply.
struct Load {
  std::string kernel = "echo";
  unsigned bytes = 64;
  unsigned workers = 1;  ///< Of each group.
  unsigned batch = 1;
  unsigned clients = 1;  ///< Of each group.
  unsigned groups = 1;
};

/// Runs a host and the groups in this process, over shm, with memory in place of a NIC. As on a DPU, each
/// group has a thread, workers and clients of its own. A round trip runs from a client's last reply to its
/// next, so it includes the wait for the lcore. Throws if a request is dropped, a reply is wrong or a ledger
/// disagrees with the clients, and ends the process if the run stalls.
Figures measure(const Load& load, const std::string& backend, const std::string& idle, const Timing& timing);

/// Throws unless the ledger shows just so many requests, each of them answered.
void check_ledger(const nf::ServiceLedger& ledger, std::uint64_t answered);

}  // namespace margay::bench
