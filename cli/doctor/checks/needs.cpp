#include "doctor/checks/needs.hpp"

#include <fmt/core.h>

#include "config/packet_memory.hpp"
#include "ring/layout.hpp"

namespace margay::doctor {
namespace {

/// What a kernel has unless it says otherwise.
constexpr unsigned kUsualBatch = 32;
constexpr std::uint64_t kEalBytes = 64 * kMebibyte;

}  // namespace

std::uint64_t ring_bytes(const config::Config& config, std::size_t host) {
  std::uint64_t total = 0;
  for (const config::Group& group : config.groups) {
    for (const config::Rings& rings : group.rings) {
      if (rings.host != host) continue;
      const config::Service& service = config.services[rings.service];
      const ring::Shape like_echo{.max_batch = service.batch.value_or(kUsualBatch),
                                  .max_body = service.max_body(),
                                  .room_bytes = 0,
                                  .room_like_request = service.reply};
      std::uint64_t one_worker = 0;
      ring::place_rings(like_echo, rings.bytes, one_worker);
      total += rings.count * one_worker;
    }
  }
  return total;
}

std::uint64_t packet_bytes(const config::Config& config) {
  return kEalBytes + config.groups.size() * config::packet_memory(config).bytes();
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
