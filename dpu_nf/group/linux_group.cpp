#include "group/linux_group.hpp"

template class margay::nf::Group<margay::nf::LinuxEdge>;
