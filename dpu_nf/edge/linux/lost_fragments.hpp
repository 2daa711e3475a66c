#pragma once

#include <cstdint>

namespace margay::nf {

/// How often Linux has failed to put IP fragments together, in this network namespace and for any program.
/// It joins them before a socket sees them, so nothing else shows their loss.
[[nodiscard]] std::uint64_t reassembly_failures();

}  // namespace margay::nf
