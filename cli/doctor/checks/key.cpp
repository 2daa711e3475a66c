#include "base/text.hpp"
#include "doctor/checks/checks.hpp"

namespace margay::doctor {

Verdict check_key(const Key& key) {
  if (key.failure) {
    return fail(*key.failure,
                "copy the other machine's key there, or make the first with `openssl rand -hex 32`; "
                "this user must be able to read it");
  }
  const std::string file = in_quotes(key.file.native());
  if (key.open_to_all) return warn(file + " may be read by every user", "`chmod o-r` it");
  return pass(file + " holds a key");
}

}  // namespace margay::doctor
