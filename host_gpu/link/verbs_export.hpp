#pragma once

#include <vector>

#include "device/device.hpp"
#include "link/registration.hpp"
#include "verbs/events.hpp"

namespace margay::host {

/// Opens a region to one DPU over RDMA: a protection domain, a registration and an rdma_cm listener of
/// that connection's own, and a queue pair for each of its links. Destroying it cuts the DPU off.
class VerbsExport {
 public:
  VerbsExport(const config::Host& host, const Region& region, std::size_t links);

  [[nodiscard]] const control::VerbsAccess& access() const { return access_; }
  [[nodiscard]] Registration method() const { return method_; }
  [[nodiscard]] const char* device_name() const { return ibv_get_device_name(listener_->verbs->device); }
  /// Handles the rdma_cm events that are waiting. Throws when the device has gone.
  void tend();
  [[nodiscard]] bool connected() const { return gate_.all_admitted(); }

 private:
  struct Link {
    verbs::CmId id;
    verbs::QueuePair queue_pair;
  };

  void register_region(const Region& region);
  void accept(const verbs::CmEvent& request);

  verbs::CmChannel channel_;
  verbs::CmId listener_;
  verbs::ProtectionDomain domain_;
  verbs::MemoryRegion registration_;
  Registration method_{};
  verbs::CompletionQueue unused_completions_;  ///< The host posts nothing, but a queue pair must have one.
  std::vector<Link> links_;
  control::VerbsAccess access_;
  verbs::Gate gate_;
};

}  // namespace margay::host
