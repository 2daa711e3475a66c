#include "edge/dpdk/numa.hpp"

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <limits>
#include <vector>

namespace margay::nf {

// Two system calls do not repay a dependency on libnuma.
bool prefer_memory_of(unsigned node) {
  int policy = MPOL_DEFAULT;
  if (syscall(SYS_get_mempolicy, &policy, nullptr, 0UL, nullptr, 0UL) != 0) return false;
  // EAL leaves the policy "local" behind when it has mapped hugepages.
  if (policy != MPOL_DEFAULT && policy != MPOL_LOCAL) return false;

  constexpr unsigned kWordBits = std::numeric_limits<unsigned long>::digits;
  std::vector<unsigned long> nodes(node / kWordBits + 1);
  nodes.back() = 1UL << node % kWordBits;
  // The kernel reads one bit fewer than it is told.
  return syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes.data(), nodes.size() * kWordBits + 1) == 0;
}

}  // namespace margay::nf
