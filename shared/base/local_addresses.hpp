#pragma once

#include <vector>

#include "base/ip.hpp"

namespace margay {

struct LocalAddress {
  IpNetwork network;
  unsigned interface = 0;  ///< Its index.
};

/// The IP addresses that Linux holds now, in this network namespace.
[[nodiscard]] std::vector<LocalAddress> local_addresses();

}  // namespace margay
