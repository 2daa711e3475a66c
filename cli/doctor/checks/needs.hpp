#pragma once

#include <cstdint>
#include <string>

#include "config/config.hpp"

/// What a config takes, estimated from the file alone.
namespace margay::doctor {

inline constexpr std::uint64_t kMebibyte = std::uint64_t{1} << 20U;

/// The workers that a host lends to one DPU.
unsigned workers_on(const config::Config& config, std::size_t host);
/// The rings that a host lends to one DPU, which that DPU mirrors.
std::uint64_t ring_bytes(const config::Config& config, std::size_t host);
/// margay-nf's mbufs, and EAL's own memory.
std::uint64_t packet_bytes(const config::Config& config, unsigned port_mtu = 0);

/// "64 KiB", "1.5 GiB".
std::string size_text(std::uint64_t bytes);

}  // namespace margay::doctor
