#include "group/dpdk_group.hpp"

template class margay::nf::Group<margay::nf::DpdkEdge>;
