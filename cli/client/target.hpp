#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

#include "base/clock.hpp"
#include "config/config.hpp"
#include "core/destination.hpp"
#include "core/failure.hpp"

/// What `margay call` and `margay load` share.
namespace margay::client {

/// Where `margay serve` listens unless it is told otherwise.
inline constexpr IpEndpoint kDefaultAddress{IpAddress::v4(0x7F00'0001), 7070};

/// As typed.
struct TargetOptions {
  std::optional<std::string> target;
  std::optional<std::string> config_file;
  std::optional<std::string> framing;
  std::optional<unsigned> header_bytes;
  std::optional<unsigned> length_bytes;
  std::optional<std::string> interface;
  bool one_way = false;
};

struct Target : Destination {
  /// Neither a service with `reply_to` nor one that is asked through a multicast group answers its caller.
  [[nodiscard]] bool awaits_reply() const { return !one_way && !reply_to && !address.address.is_multicast(); }

  std::size_t max_body = 0;
  bool one_way = false;
  std::optional<IpEndpoint> reply_to;  ///< Known only from a config.
};

[[nodiscard]] Target resolve(const TargetOptions& options);

/// Tells the user, on standard error, if replies are asked for that will go elsewhere.
void note_diverted_replies(const Target& target);

/// What to add to "nothing listens": a remedy if that is at the default address.
[[nodiscard]] const char* remedy_for_refusal(const Target& target);

/// The failure's text, and what the command line could do about it.
[[nodiscard]] std::string with_remedy(const Failure& failure, const Target& target);

[[nodiscard]] const char* name_of(config::Framing framing);

/// Refuses a body that the target cannot take. `what` names it in the message.
void check_fits(const Target& target, std::size_t body_bytes, std::string_view what);

}  // namespace margay::client
