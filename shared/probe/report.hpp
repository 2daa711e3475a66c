#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

/// What `margay-host probe` tells `margay doctor`. The members' names are the JSON keys.
namespace margay::probe {

struct Gpu {
  std::string name;
  std::string compute_capability;
  std::string pci_address;  ///< As sysfs spells it.
  std::uint64_t memory_bytes = 0;
  unsigned multiprocessors = 0;
  bool gpudirect_rdma = false;
  bool dma_buf = false;
  std::string write_ordering;  ///< Who sees a NIC's writes in order: "none", "owner" or "all_devices".
  bool watchdog = false;
  bool mps = false;        ///< Its contexts are shared through NVIDIA's Multi-Process Service.
  bool mig = false;        ///< It is a slice of a GPU.
  bool exclusive = false;  ///< Its compute mode admits one process at most.
};

struct Report {
  std::optional<std::string> runtime_version;  ///< The CUDA of this build, if it has one: "13.0".
  std::optional<std::string> driver_version;   ///< The newest CUDA that the driver runs, if there is one.
  std::optional<std::string> why_no_gpu;
  std::vector<Gpu> gpus;  ///< Indexed by a host's `device`.
};

}  // namespace margay::probe
