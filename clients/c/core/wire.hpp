#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/destination.hpp"
#include "framing/framing.hpp"

/// The client's half of the framings.
namespace margay::client {

/// Where to start numbering, so that a reply meant for an earlier run is not taken for one's own.
[[nodiscard]] std::uint64_t random_id();

/// What a request in the margay framing may ask for. Release 0.1.0 refuses both.
struct Extras {
  [[nodiscard]] bool any() const { return deadline || timing; }

  std::optional<framing::Microseconds> deadline;
  bool timing = false;
};

/// Why a request that has extras may be refused, though its body is right.
inline constexpr const char* kExtrasHint =
    "margay-nf 0.1.0 refuses every request that has a deadline or asks for timing";

/// Only its first `to.header_bytes` are sent.
[[nodiscard]] framing::Header request_header(const Destination& to, std::uint64_t id, std::size_t body_bytes,
                                             bool one_way, const Extras& extras = {});
/// The same for a request for the service's description, in the margay framing.
[[nodiscard]] framing::Header description_header(const Destination& to, std::uint64_t id);

struct Reply {
  std::optional<std::uint64_t> id;  ///< The raw framing has none.
  framing::Status status = framing::Status::kOk;
  std::string_view body;
  std::optional<framing::Timing> timing{};
};

/// Nothing if the message is not a sound reply in that service's framing.
[[nodiscard]] std::optional<Reply> parse_reply(const Destination& from, std::string_view message,
                                               bool may_have_timing);

/// As the ledger spells them.
inline constexpr std::array kStatusNames{"ok",        "bad_request",  "too_large",
                                         "busy",      "no_host",      "host_lost",
                                         "timed_out", "kernel_error", "deadline_passed"};

/// One of those, or `status_N` for one that this version does not know.
[[nodiscard]] std::string name_of(framing::Status status);
/// The name of a failure, and then what it means.
[[nodiscard]] std::string explain(framing::Status status);

}  // namespace margay::client
