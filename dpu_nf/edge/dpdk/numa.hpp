#pragma once

namespace margay::nf {

/// Makes the memory that this thread touches from now on, and that of the threads that it starts, come from
/// `node` while that has any. A policy that the operator set, as with numactl, stays. Returns whether it did.
bool prefer_memory_of(unsigned node);

}  // namespace margay::nf
