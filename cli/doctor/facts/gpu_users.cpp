#include "doctor/child.hpp"
#include "doctor/facts/read.hpp"

namespace margay::doctor {

GpuUsers read_gpu_users(const probe::Gpu& gpu, Duration limit) {
  try {
    const Exited child = run_child({"nvidia-smi", "--id=" + gpu.pci_address,
                                    "--query-compute-apps=pid,process_name", "--format=csv,noheader"},
                                   limit);
    if (child.status != 0) throw Error{"it exited with status {}", child.status};
    return {std::nullopt, split(child.output, "\n")};
  } catch (const Error& error) {
    return {error.what(), {}};
  }
}

}  // namespace margay::doctor
