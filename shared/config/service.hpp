#pragma once

#include "config/field.hpp"

namespace margay::config {

/// One entry of `services`. The config must have its directory and its network.
Service read_service(const Field& map, const Config& config);

std::uint16_t read_udp_port(const Field& field);

}  // namespace margay::config
