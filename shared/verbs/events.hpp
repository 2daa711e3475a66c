#pragma once

#include <vector>

#include "verbs/connection.hpp"

/// What each side makes of an rdma_cm event. Events come late, twice and on healthy links (a change of a
/// neighbour raises UNREACHABLE in any state), so only those that leave no doubt end a link. The control
/// socket and the link's completions tell of every other failure.
namespace margay::verbs {

enum class Verdict : std::uint8_t { kIgnore, kProceed, kRefuse, kEnded };

/// At a DPU that waits for `wanted` on the id `connecting`, which is null once all links are up.
/// kRefuse means that this step failed.
inline Verdict judge_at_dpu(const CmEvent& event, const rdma_cm_id* connecting = nullptr,
                            rdma_cm_event_type wanted = {}) {
  if (event.type == RDMA_CM_EVENT_DISCONNECTED || event.type == RDMA_CM_EVENT_DEVICE_REMOVAL)
    return Verdict::kEnded;
  if (event.id != connecting) return Verdict::kIgnore;
  if (event.status != 0) return Verdict::kRefuse;
  return event.type == wanted ? Verdict::kProceed : Verdict::kIgnore;
}

/// At a host, which accepts one request for each link, and only with the connection's token.
class Gate {
 public:
  Gate(std::uint64_t token, std::size_t links) : token_{token}, admitted_(links), awaited_{links} {}

  /// kProceed and kRefuse are for connection requests.
  Verdict judge(const CmEvent& event) {
    if (event.type == RDMA_CM_EVENT_DEVICE_REMOVAL) return Verdict::kEnded;
    if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return Verdict::kIgnore;
    const auto [token, link] = event.pass;
    if (token != token_ || link >= admitted_.size() || admitted_[link]) return Verdict::kRefuse;
    admitted_[link] = true;
    --awaited_;
    return Verdict::kProceed;
  }

  [[nodiscard]] bool all_admitted() const { return awaited_ == 0; }

 private:
  std::uint64_t token_;
  std::vector<bool> admitted_;
  std::size_t awaited_;
};

}  // namespace margay::verbs
