#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "config/config.hpp"

/// What `margay call` and `margay load` share.
namespace margay::client {

inline constexpr std::size_t kMaxDatagram = 65507;

/// As typed.
struct TargetOptions {
  std::string target;
  std::optional<std::string> config_file;
  std::optional<std::string> framing;
  std::optional<unsigned> header_bytes;
  bool one_way = false;
};

struct Target {
  IpEndpoint address;
  config::Framing framing = config::Framing::kRaw;
  std::size_t header_bytes = 0;
  std::size_t max_body = 0;
  bool one_way = false;
};

[[nodiscard]] Target resolve(const TargetOptions& options);

[[nodiscard]] const char* name_of(config::Framing framing);

/// Refuses a body that the target cannot take. `what` names it in the message.
void check_fits(const Target& target, std::size_t body_bytes, std::string_view what);

}  // namespace margay::client
