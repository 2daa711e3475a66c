#pragma once

#include <infiniband/verbs.h>

#include <cstddef>

#include "base/errors.hpp"
#include "base/handles.hpp"

namespace margay::verbs {

using ProtectionDomain = Owned<ibv_pd, ibv_dealloc_pd>;
/// ibv_dealloc_td is static, so it cannot be part of a type that several files share.
inline int free_thread_domain(ibv_td* domain) { return ibv_dealloc_td(domain); }
using ThreadDomain = Owned<ibv_td, free_thread_domain>;
using MemoryRegion = Owned<ibv_mr, ibv_dereg_mr>;
using CompletionQueue = Owned<ibv_cq, ibv_destroy_cq>;
using QueuePair = Owned<ibv_qp, ibv_destroy_qp>;

/// Passes on the result of a call that reports failure as null and errno.
template <class Resource>
Resource* created(Resource* resource, std::string_view what) {
  if (resource != nullptr) return resource;
  const int cause = errno;
  const bool out_of_locked_memory = cause == ENOMEM || cause == EPERM;  // EPERM when the limit is zero.
  throw Error{
      "cannot create {}: {}; {}", what, errno_text(cause),
      out_of_locked_memory
          ? "raise the locked-memory limit (ulimit -l, or systemd's LimitMEMLOCK), or use smaller rings"
          : "check with `rdma link` that there is an active RDMA device"};
}

inline MemoryRegion register_memory(ibv_pd& domain, void* memory, std::size_t bytes, unsigned access) {
  return MemoryRegion{created(ibv_reg_mr(&domain, memory, bytes, access), "an RDMA memory region")};
}

}  // namespace margay::verbs
