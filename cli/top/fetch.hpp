#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "base/clock.hpp"

namespace margay::top {

/// The longest that a key press goes unnoticed.
inline constexpr Duration kTick = std::chrono::milliseconds{25};

struct Url {
  /// Throws UsageError. With no path, it is /metrics.
  explicit Url(const std::string& text);

  /// The page of that name in the same folder.
  [[nodiscard]] Url beside(std::string_view name) const;

  std::string host;
  std::uint16_t port = 80;
  std::string authority;  ///< HOST:PORT
  std::string path;
};

/// The page at `url`. It calls `keep_waiting` every tick, and gives none if that says false. Throws Error.
std::optional<std::string> fetch(const Url& url, const std::function<bool()>& keep_waiting);

}  // namespace margay::top
