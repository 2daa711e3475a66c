#pragma once

#include <functional>

#include "host/link/link.hpp"
#include "ring/layout.hpp"

/// Shows that a new link carries a full batch each way, before any worker has been given one.
namespace margay::nf {

/// The place of the link's largest batch, cut to 64 KiB: more would only be more packets of the same size.
Extent trial_extent(const ring::LinkLayout& layout);

/// Writes a pattern there, reads it back, and leaves the bytes cleared, as a new ring's are. It calls `wait`
/// between polls, and gives up if that returns false. Returns why it failed, or null.
const char* try_transfer(Link& link, Extent extent, const std::function<bool()>& wait);

}  // namespace margay::nf
