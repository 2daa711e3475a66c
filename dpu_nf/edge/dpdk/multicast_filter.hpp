#pragma once

#include "base/handles.hpp"
#include "config/config.hpp"

struct rte_eth_dev_info;

namespace margay::nf {

/// Makes a started port that is not isolated let in the frames of the groups that it must hear. Where Linux
/// does that for the driver, it lasts while the result is open.
[[nodiscard]] FileDescriptor open_multicast_filter(std::uint16_t port, const rte_eth_dev_info& device,
                                                   const config::Config& config);

}  // namespace margay::nf
