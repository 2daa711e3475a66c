#include <fmt/core.h>

#include <algorithm>

#include "doctor/checks/checks.hpp"
#include "doctor/checks/needs.hpp"

namespace margay::doctor {
namespace {

/// What the driver keeps of BAR1 for itself, by NVIDIA's GPUDirect RDMA guide.
constexpr std::uint64_t kReservedBar1Bytes = 32 * kMebibyte;

}  // namespace

Verdict check_bar1(const std::optional<PciDevice>& gpu, std::uint64_t ring_bytes) {
  // NVIDIA's BAR1 is the second in use, which PCI numbers 2 where the first has 64 bits.
  if (!gpu || gpu->bar_bytes.size() < 2) {
    return warn(
        fmt::format("cannot read the GPU's BARs in sysfs; the rings take about {}", size_text(ring_bytes)),
        "compare that with BAR1 in `nvidia-smi -q -d MEMORY`");
  }
  const std::uint64_t bar1 = gpu->bar_bytes[1];
  const std::string found =
      fmt::format("BAR1 has {}; the rings take about {}, and the driver {}", size_text(bar1),
                  size_text(ring_bytes), size_text(kReservedBar1Bytes));
  if (ring_bytes + kReservedBar1Bytes <= bar1) return pass(found);
  return fail(found,
              "lower the rings' `bytes` or `count`, or `max_dpus`; or turn on Resizable BAR in the firmware");
}

Verdict check_iommu(const PciDevice& gpu, const PciDevice& nic) {
  for (const PciDevice* device : {&nic, &gpu}) {
    if (!device->iommu || device->iommu == "identity") continue;
    return warn(fmt::format("the IOMMU domain of {} is {}, and translation can slow or break GPUDirect",
                            device->path.back(), *device->iommu),
                "boot with `iommu.passthrough=1`");
  }
  return pass("no IOMMU translates for the NIC or the GPU");
}

Verdict check_pcie(const std::optional<PciDevice>& gpu, const RdmaPort& port) {
  if (!port.pci) {
    return fail(port.device + " is no PCI device, so it cannot reach GPU memory",
                "set `rdma: {rings_in: pinned}`");
  }
  if (!gpu)
    return warn("cannot find the GPU in /sys/bus/pci/devices", "see the distance in `nvidia-smi topo -m`");

  const PciDevice& nic = *port.pci;
  const auto steps_shared = std::ranges::mismatch(gpu->path, nic.path).in1 - gpu->path.begin();
  const std::string both =
      fmt::format("{} ({}) and the GPU ({})", port.device, nic.path.back(), gpu->path.back());
  // The first step is the host bridge. Devices that share a root port too have a switch below it.
  if (steps_shared > 1) return pass(both + " share a PCIe switch");
  if (steps_shared == 1) return pass(both + " share a host bridge");

  const char* const remedy =
      "choose the `device` and `endpoint` that `nvidia-smi topo -m` shows nearest, or move a card";
  if (gpu->numa_node && nic.numa_node && gpu->numa_node != nic.numa_node) {
    return warn(fmt::format("{} are on NUMA nodes {} and {}, between which GPUDirect is slow or fails", both,
                            *nic.numa_node, *gpu->numa_node),
                remedy);
  }
  return warn(both + " are under different host bridges, between which GPUDirect may be slow", remedy);
}

}  // namespace margay::doctor
