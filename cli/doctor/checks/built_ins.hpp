#pragma once

#include <optional>
#include <string>

#include "config/config.hpp"
#include "ring/layout.hpp"

/// What is known of the built-in kernels on a machine that has no margay-host, such as a DPU.
namespace margay::doctor {

/// The first `kernel` of the config that is neither a plug-in's path nor a built-in name, as a message.
std::optional<std::string> unknown_built_in(const config::Config& config);

/// What the service takes and gives. A plug-in is taken to be like echo.
ring::Shape likely_shape(const config::Service& service);
/// The same for each of a worker's express slots.
std::uint32_t likely_slot_bytes(const config::Service& service);

}  // namespace margay::doctor
