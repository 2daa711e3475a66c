#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace margay::doctor {

/// A warning is for what costs speed, works only on some machines or could not be read.
enum class Status : std::uint8_t { kPass, kWarn, kFail };

struct Verdict {
  Status status = Status::kPass;
  std::string found;
  std::string remedy;  ///< Empty for a pass.
};

inline Verdict pass(std::string found) { return {Status::kPass, std::move(found), ""}; }
inline Verdict warn(std::string found, std::string remedy) {
  return {Status::kWarn, std::move(found), std::move(remedy)};
}
inline Verdict fail(std::string found, std::string remedy) {
  return {Status::kFail, std::move(found), std::move(remedy)};
}

struct Finding {
  std::string check;
  Verdict verdict;
  std::optional<std::string> host;  ///< The host that it concerns, if any.
};

/// The findings about this machine as the DPU, or as one host.
struct Role {
  std::optional<std::string> host;
  std::vector<Finding> findings;
};

inline unsigned count(const std::vector<Role>& roles, Status status) {
  unsigned total = 0;
  for (const Role& role : roles) {
    for (const Finding& finding : role.findings) total += finding.verdict.status == status ? 1 : 0;
  }
  return total;
}

}  // namespace margay::doctor
