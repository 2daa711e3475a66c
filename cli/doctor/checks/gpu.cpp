#include <fmt/format.h>

#include "base/text.hpp"
#include "config/scalars.hpp"
#include "doctor/checks/checks.hpp"
#include "doctor/checks/needs.hpp"

namespace margay::doctor {
namespace {

/// The first Linux whose RDMA drivers take a dma-buf.
constexpr std::pair<unsigned, unsigned> kDmaBufKernel{5, 12};

std::int64_t major_of(const std::string& version) {
  return config::parse_integer(version.substr(0, version.find('.'))).value_or(0);
}

}  // namespace

Verdict check_driver(const Probe& probe, const Kernel& kernel, Status lack) {
  if (probe.failure) {
    return {lack, fmt::format("cannot ask {} about GPUs: {}", in_quotes(probe.program), *probe.failure),
            "see whether `margay-host probe` and `nvidia-smi` run; `--margay-host PATH` names the program"};
  }
  const probe::Report& report = probe.report;
  if (!report.runtime_version) {
    return {lack, fmt::format("{} was built without CUDA", in_quotes(probe.program)),
            "install the CUDA Toolkit and run `meson setup --reconfigure build -Dcuda=enabled`, or set "
            "`backend: cpu`"};
  }
  const std::int64_t wanted = major_of(*report.runtime_version);
  const std::string remedy = fmt::format(
      "install NVIDIA's driver for CUDA {} or later: `sudo apt install nvidia-open`, from NVIDIA's "
      "repository",
      wanted);
  if (!report.driver_version) return {lack, "there is no NVIDIA driver", remedy};

  const std::string found =
      fmt::format("{} runs CUDA {}, and margay-host was built with {}",
                  kernel.nvidia_module ? "driver " + *kernel.nvidia_module : "the driver",
                  *report.driver_version, *report.runtime_version);
  // A driver runs every runtime of its own major version, and older ones.
  return major_of(*report.driver_version) < wanted ? Verdict{lack, found, remedy} : pass(found);
}

Verdict check_gpu(const probe::Report& report, unsigned device, Status lack) {
  if (report.gpus.empty()) {
    return {lack, "there is no usable GPU: " + report.why_no_gpu.value_or("CUDA lists none"),
            "`sudo modprobe nvidia`, then compare `nvidia-smi -L` with CUDA_VISIBLE_DEVICES"};
  }
  // Even `backend: auto` refuses this.
  if (device >= report.gpus.size()) {
    return fail(
        fmt::format("`device: {}`, but this machine's GPUs are 0 to {}", device, report.gpus.size() - 1),
        "set `device` to one that `margay-host probe` lists");
  }
  const probe::Gpu& gpu = report.gpus[device];
  const std::string found = fmt::format("GPU {} is {} at {}: compute capability {}, {}", device, gpu.name,
                                        gpu.pci_address, gpu.compute_capability, size_text(gpu.memory_bytes));
  if (!gpu.watchdog) return pass(found);
  return warn(found + "; its display's watchdog may end the workers",
              "set `device` to a GPU with no display, or `sudo systemctl stop display-manager`");
}

Verdict check_gpu_sharing(const probe::Gpu& gpu, const GpuUsers& users) {
  if (gpu.mps) {
    return warn("the GPU is shared through MPS, whose other clients may hang if a worker has to be killed",
                "`echo quit | sudo nvidia-cuda-mps-control`, or set `device` to another GPU or a MIG slice");
  }
  if (gpu.exclusive) {
    return warn("the GPU's compute mode admits no second process, which a reload needs",
                fmt::format("`sudo nvidia-smi --id={} --compute-mode=DEFAULT`", gpu.pci_address));
  }
  if (gpu.mig) return pass("it is a MIG slice, so the processes of other slices do not delay it");
  if (users.failure) {
    return warn("cannot ask nvidia-smi which processes use the GPU: " + *users.failure,
                "see whether `nvidia-smi` runs, and that it lists no process on this GPU");
  }
  if (users.processes.empty()) return pass("no process computes on the GPU, and it has neither MPS nor MIG");
  return warn(
      fmt::format("the workers would take turns of milliseconds with: {}", fmt::join(users.processes, "; ")),
      "stop those processes, or set `device` to another GPU or a MIG slice");
}

Verdict check_gpudirect(const probe::Gpu& gpu, const Kernel& kernel) {
  if (gpu.dma_buf && kernel.version >= kDmaBufKernel) return pass("the GPU exports its memory as a dma-buf");
  if (gpu.gpudirect_rdma && kernel.peermem) return pass("nvidia-peermem is loaded");
  if (!gpu.dma_buf && !gpu.gpudirect_rdma) {
    return fail(gpu.name + " has no GPUDirect RDMA",
                "set `rdma: {rings_in: pinned}`, or use a data-centre GPU");
  }
  const char* const otherwise =
      "or `sudo modprobe nvidia-peermem` (needs DOCA-OFED); or set `rdma: {rings_in: pinned}`";
  if (!gpu.dma_buf) {
    return fail(
        "the driver exports no dma-buf, and nvidia-peermem is not loaded",
        fmt::format("install NVIDIA's open kernel module: `sudo apt install nvidia-open`; {}", otherwise));
  }
  const std::string remedy = fmt::format("boot Linux 5.12 or later; {}", otherwise);
  if (!kernel.version) return warn("cannot read which Linux this is, and dma-buf needs 5.12", remedy);
  return fail(fmt::format("Linux {}.{} is too old for dma-buf, and nvidia-peermem is not loaded",
                          kernel.version->first, kernel.version->second),
              remedy);
}

Verdict check_write_ordering(const probe::Gpu& gpu, config::Flush flush) {
  if (gpu.write_ordering == "owner" || gpu.write_ordering == "all_devices") {
    return pass("the GPU orders remote writes for a running kernel");
  }
  if (flush != config::Flush::kNever)
    return pass("the GPU does not order remote writes, so the DPU flushes them");
  return fail("the GPU does not order remote writes, so under `flush: never` workers may read stale requests",
              "set `rdma: {flush: auto}` in the DPU's config");
}

}  // namespace margay::doctor
