#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "client/target.hpp"
#include "framing/framing.hpp"

/// The client's half of the framings.
namespace margay::client {

/// Where to start numbering, so that a reply meant for an earlier run is not taken for one's own.
[[nodiscard]] std::uint64_t random_id();

/// Only its first `target.header_bytes` are sent.
[[nodiscard]] framing::Header request_header(const Target& target, std::uint64_t id, std::size_t body_bytes);

struct Reply {
  std::optional<std::uint64_t> id;  ///< The raw framing has none.
  framing::Status status = framing::Status::kOk;
  std::string_view body;
};

/// Nothing if the datagram is not a sound reply in the target's framing.
[[nodiscard]] std::optional<Reply> parse_reply(const Target& target, std::string_view datagram);

/// As the ledger spells it; `status_N` for one that this version does not know.
[[nodiscard]] std::string name_of(framing::Status status);

}  // namespace margay::client
