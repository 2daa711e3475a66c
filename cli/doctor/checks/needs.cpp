#include "doctor/checks/needs.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "config/packet_memory.hpp"
#include "doctor/checks/built_ins.hpp"

namespace margay::doctor {
namespace {

constexpr std::uint64_t kEalBytes = 64 * kMebibyte;

}  // namespace

unsigned workers_on(const config::Config& config, std::size_t host) {
  unsigned workers = 0;
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) workers += rings.host == host ? rings.count : 0;
  }
  return workers;
}

std::uint64_t ring_bytes(const config::Config& config, std::size_t host) {
  std::uint64_t total = 0;
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) {
      if (rings.host != host) continue;
      const config::Service& service = config.services[rings.service];
      const ring::Shape shape = likely_shape(service);
      std::uint64_t end = 0;
      // The host would refuse a ring that is too small, and to lay one out is not defined.
      const auto bytes =
          rings.bytes ? std::optional{std::max(*rings.bytes, ring::smallest_ring(shape))} : std::nullopt;
      total += rings.count * ring::place_rings(shape, bytes, end).bytes();
      total += std::uint64_t{2} * std::min(rings.count, service.express.workers) * likely_slot_bytes(service);
    }
  }
  return total;
}

std::uint64_t packet_bytes(const config::Config& config, unsigned port_mtu) {
  return kEalBytes + config.groups.size() * config::packet_memory(config, port_mtu).bytes();
}

std::string size_text(std::uint64_t bytes) {
  auto amount = static_cast<double>(bytes);
  for (const char* unit : {"bytes", "KiB", "MiB"}) {
    if (amount < 1024) return fmt::format("{:.4g} {}", amount, unit);
    amount /= 1024;
  }
  return fmt::format("{:.4g} GiB", amount);
}

}  // namespace margay::doctor
