#pragma once

#include <cstdint>
#include <optional>
#include <string>

/// What the kernel knows of a port that it shares.
namespace margay::nf {

struct KernelInterface {
  std::string name;
  unsigned mtu;
};

/// None if no interface has the index, as with the 0 of a port that the kernel does not see.
std::optional<KernelInterface> find_kernel_interface(unsigned index);

/// Whether some interface has this IPv4 address, which is in host byte order.
bool kernel_has_address(std::uint32_t address);

}  // namespace margay::nf
