#pragma once

#include "edge/linux/linux_edge.hpp"
#include "group/group.hpp"

namespace margay::nf {

// Compiled once, with the request path's optimisation, whatever its users are compiled with.
extern template class Group<LinuxEdge>;

}  // namespace margay::nf
