#include "link/registration.hpp"

namespace margay::host {

std::vector<Registration> registrations_for(const MemoryFacts& facts) {
  if (!facts.in_gpu) return {Registration::kHostMemory};
  std::vector<Registration> methods;
  if (facts.dma_buf_exported) methods.push_back(Registration::kDmaBuf);
  // Whether a peer-memory module is loaded is not asked: some drivers have one built in.
  if (facts.gpu_supports_rdma) methods.push_back(Registration::kPeerMemory);
  return methods;
}

const char* name_of(Registration method) {
  return method == Registration::kHostMemory ? "host memory"
         : method == Registration::kDmaBuf   ? "dma-buf"
                                             : "nvidia-peermem";
}

std::string registration_remedy(const MemoryFacts& facts) {
  if (!facts.in_gpu)
    return "Raise the locked-memory limit (ulimit -l, or systemd's LimitMEMLOCK), or use smaller rings";
  const char* cause =
      facts.dma_buf_exported ? "dma-buf needs Linux 5.12 and a NIC that takes it, nvidia-peermem needs "
                               "`modprobe nvidia-peermem`, "
                               "and both need room in the GPU's BAR1"
      : facts.gpu_supports_rdma
          ? "Install NVIDIA's open kernel module for dma-buf, or DOCA-OFED and `modprobe nvidia-peermem`"
          : "This GPU has no GPUDirect RDMA";
  return std::string{cause} + ". `margay doctor` checks that; `rdma: {rings_in: pinned}` does without it";
}

}  // namespace margay::host
