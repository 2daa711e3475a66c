#include "control/session.hpp"
#include "doctor/facts/read.hpp"

namespace margay::doctor {

std::optional<Key> read_key(const config::Host& host) {
  if (!host.key_file) return std::nullopt;
  Key key{*host.key_file, std::nullopt, false};
  try {
    control::read_key(host);
  } catch (const UsageError& error) {
    const std::string message = error.what();
    key.failure = message.substr(0, message.rfind("; "));  // The remedy follows.
  }
  using std::filesystem::perms;
  std::error_code failure;
  key.open_to_all =
      (std::filesystem::status(key.file, failure).permissions() & perms::others_read) != perms::none;
  return key;
}

}  // namespace margay::doctor
