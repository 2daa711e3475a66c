#include "doctor/print.hpp"

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace margay::doctor {
namespace {

const char* name_of(Status status) {
  if (status == Status::kPass) return "pass";
  return status == Status::kWarn ? "warn" : "fail";
}

/// Findings quote files and another program, whose control characters must not reach a terminal.
std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return byte < ' ' || byte == 0x7F; }, '?');
  return text;
}

}  // namespace

void print_text(const std::vector<Role>& roles) {
  for (const Role& role : roles) {
    fmt::print("As {}\n", role.host ? "host " + *role.host : "the DPU");
    if (role.findings.empty()) fmt::print("  it needs nothing of this machine\n");
    for (const auto& [check, verdict, host] : role.findings) {
      const std::string peer = host && !role.host ? fmt::format("to {}: ", *host) : "";
      fmt::print("  {}  {:<16}{}{}\n", name_of(verdict.status), check, peer, printable(verdict.found));
      if (!verdict.remedy.empty()) fmt::print("{:24}remedy: {}\n", "", printable(verdict.remedy));
    }
  }
  fmt::print("{} pass, {} warn, {} fail\n", count(roles, Status::kPass), count(roles, Status::kWarn),
             count(roles, Status::kFail));
}

void print_json(const std::vector<Role>& roles) {
  nlohmann::json checks = nlohmann::json::array();
  Status worst = Status::kPass;
  for (const Role& role : roles) {
    for (const auto& [check, verdict, host] : role.findings) {
      worst = std::max(worst, verdict.status);
      checks.push_back(
          {{"role", role.host ? "host" : "dpu"},
           {"host", host ? nlohmann::json(*host) : nlohmann::json()},
           {"check", check},
           {"status", name_of(verdict.status)},
           {"found", verdict.found},
           {"remedy", verdict.remedy.empty() ? nlohmann::json() : nlohmann::json(verdict.remedy)}});
    }
  }
  const nlohmann::json document{{"status", name_of(worst)}, {"checks", checks}};
  fmt::print("{}\n", document.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
}

}  // namespace margay::doctor
